"""Peak resident memory of a run, and of one ten times longer. Linux only."""

import argparse
import os
import sys
import tempfile

SHORT_RUN_STEPS = {"point-maze": 800_000, "ant-maze": 200_000}


def peak_megabytes(task: str, steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        words = f"-m goal_curriculum run {task} --steps {steps} --out".split()
        process = os.posix_spawn(sys.executable, [sys.executable, *words, out], os.environ)
        _, status, usage = os.wait4(process, 0)
    if status:
        raise SystemExit(f"{task} stopped early")
    return usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for task, steps in SHORT_RUN_STEPS.items():
        short, long = peak_megabytes(task, steps), peak_megabytes(task, 10 * steps)
        print(
            f"{task}: {short:.0f} MB at {steps:,} steps, {long:.0f} MB at ten times that"
            f" ({long / short:.2f}×)",
            flush=True,
        )


if __name__ == "__main__":
    main()
