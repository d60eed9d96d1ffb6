"""How many cores this process may use."""

import os


def usable_cores() -> int:
    """Fewer than the machine has under `taskset`, Slurm or a container's cpuset."""
    if hasattr(os, "sched_getaffinity"):  # Not on macOS or Windows.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
