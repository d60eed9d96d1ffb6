"""Final test success of each generator under the presets' learner and budgets.

Stop it whenever you like. Started again, it keeps finished runs and resumes the others.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from plain import PLAIN_TRPO
from tables import learning_figures, save_row

from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments.building.compatibility import choosing
from goal_curriculum.experiments.settings.sources import PRESETS


class Case(NamedTuple):
    preset: str
    generator: str
    seeds: int
    flags: str = ""
    """Settings that differ from the task's preset."""
    mark: float = 0.9
    """The success whose first crossing is reported."""

    def folder_name(self, seed: int) -> str:
        return "-".join(
            [
                self.preset,
                self.generator,
                *re.findall(r"\w+", self.flags.replace(PLAIN, "")),
                f"seed{seed}",
            ]
        )


IN_THE_U = "--maze u --steps 3e6"
PLAIN = " ".join(f"--{name} {value}" for name, value in PLAIN_TRPO.items())
GENERATORS = [
    *(
        Case("point-maze", generator, 1, f"{IN_THE_U} {PLAIN}")
        for generator in (
            "frontier",
            "archive",
            "brownian",
            "self-play",
            "tscl",
            "oracle",
            "uniform",
        )
    ),
    *(
        Case("point-maze-goals", generator, 1, IN_THE_U)
        for generator in choosing("goals")
        if generator not in ("list", "fixed")
    ),
    Case("point-maze", "archive", 1, f"{IN_THE_U} {PLAIN} --goal-generator archive"),
]
HINDSIGHT = [
    Case("hgg-fetch-push", "hgg", 3, "--steps 80000 --evaluate-every 100"),
    *(
        Case(task, generator, seeds, "--learner ddpg", mark)
        for task, seeds, mark in [
            ("fetch-push", 3, 0.9),
            ("fetch-pick", 3, 0.8),
            ("hand-egg", 1, 0.9),
            ("fetch-labyrinth", 1, 0.9),
        ]
        for generator in ("hgg", "uniform")
    ),
]
SUITES = {"generators": GENERATORS, "hindsight": HINDSIGHT}


def train(out: Path, case: Case, seed: int) -> RunFolder:
    folder = RunFolder(out / case.folder_name(seed))
    if not folder.result.exists():
        choices = f"{case.preset} --generator {case.generator} --seed {seed} {case.flags}"
        words = f"run {choices} --threads 1 --out".split()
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--preset", choices=PRESETS, action="append")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    arguments = parser.parse_args()

    pool = ThreadPoolExecutor(arguments.jobs)
    runs = {
        case: [pool.submit(train, arguments.out, case, seed) for seed in range(case.seeds)]
        for case in SUITES[arguments.suite]
        if case.preset in (arguments.preset or PRESETS)
    }
    try:
        for case, futures in runs.items():
            second = "".join(re.findall(r"--goal-generator \S+", case.flags))
            save_row(
                arguments.suite,
                {"Preset": case.preset, "Generator": case.generator, "Settings": second},
                learning_figures([run.result() for run in futures], case.mark),
            )
    finally:
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
