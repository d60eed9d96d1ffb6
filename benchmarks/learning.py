"""Final test success of each generator under the presets' learner and budgets.

Stop it whenever you like. Started again, it keeps finished runs and resumes the others.
"""

import argparse
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from goal_curriculum.core.run_folder import RunFolder

SEEDS = {
    ("ant-maze", "archive"): range(3),
    ("ant-maze", "brownian"): range(1),
    ("ant-maze", "uniform"): range(1),
    ("point-maze", "archive"): range(5),
    ("point-maze", "brownian"): range(5),
    ("point-maze", "uniform"): range(5),
}


def train(out: Path, task: str, generator: str, seed: int) -> RunFolder:
    folder = RunFolder(out / f"{task}-{generator}-seed{seed}")
    if not folder.result.exists():
        words = f"run {task} --generator {generator} --seed {seed} --threads 1 --out".split()
    elif not folder.read_result()["finished"]:
        words = ["resume"]
    else:
        return folder
    command = [sys.executable, "-m", "goal_curriculum", *words, str(folder.path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{folder.path} stopped: {done.stderr[-300:]}")
    print(f"{folder.path.name}: {folder.read_result()['success']:.3f}", file=sys.stderr)
    return folder


def describe(folders: list[RunFolder]) -> list[str]:
    """Final success, the mean over the run's last quarter, and the first test at 0.9 or more."""
    final, late, first = [], [], []
    for rows in (folder.read_progress() for folder in folders):
        final.append(f"{rows[-1]['success']:.2f}")
        tail = [row["success"] for row in rows if row["steps"] >= 0.75 * rows[-1]["steps"]]
        late.append(f"{statistics.mean(tail):.2f}")
        reached = (f"{row['steps'] / 1e6:.1f}M" for row in rows if row["success"] >= 0.9)
        first.append(next(reached, "never"))
    return [", ".join(column) for column in (final, late, first)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=sorted({task for task, _ in SEEDS}))
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()

    pool = ThreadPoolExecutor(arguments.jobs)
    runs = {
        case: [pool.submit(train, arguments.out, *case, seed) for seed in seeds]
        for case, seeds in SEEDS.items()
        if arguments.task in (None, case[0])
    }
    print("| Task | Generator | Final success | Mean over the last quarter | First at 0.9 |")
    print("|---|---|---|---|---|")
    try:
        for (task, generator), futures in runs.items():
            cells = [f"`{task}`", f"`{generator}`", *describe([run.result() for run in futures])]
            print("|", " | ".join(cells), "|")
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
