"""How many cores this process may use."""

import os

MAX_DEFAULT_THREADS = 8


def usable_cores() -> int:
    """Fewer than the machine has under `taskset`, Slurm or a container's cpuset."""
    if hasattr(os, "sched_getaffinity"):  # Not on macOS or Windows.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def physics_threads(threads: int, workers: int) -> int:
    """What the `threads` setting means in the main process, which workers leave little to do."""
    return threads or (1 if workers else min(usable_cores(), MAX_DEFAULT_THREADS))
