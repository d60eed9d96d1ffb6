"""The built-in environments under their default settings, and mazes that were not tuned on.

Each finished run's result is kept, so the script can be stopped and continued. A run is a process
of its own on one core, and is tested only before and after training.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tables import RESULTS

from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs.mazes.maze_maker import generated_maze

MAZES = {"maze-15": 15, "maze-25": 25}
"""`point-maze --maze FILE`, with another generated maze for each seed."""


def maze_file(size: int, seed: int, path: Path) -> Path:
    grid = generated_maze(size, seed)
    cells = np.where(grid.walls, "#", ".")
    cells[grid.origin], cells[grid.goal] = "O", "G"
    path.write_text("\n".join(map("".join, cells)))
    return path


def measure(case: str, seed: int, flags: list[str], folder: Path) -> dict:
    shutil.rmtree(folder, ignore_errors=True)  # A run that was stopped begins again: it is timed.
    source: list[object] = [case]
    if case in MAZES:
        source = ["point-maze", "--maze", maze_file(MAZES[case], seed, folder.with_suffix(".txt"))]
    common = "--seed", seed, "--threads", 1, "--evaluate-every", 10**9, "--out", folder
    command = [
        sys.executable,
        "-m",
        "goal_curriculum",
        "run",
        *map(str, [*source, *flags, *common]),
    ]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    run = RunFolder(folder)
    settings, last = run.read_settings(), run.read_progress()[-1]
    return {
        "case": case,
        "flags": " ".join(flags),
        "seed": seed,
        "method": "{generator}, {learner}".format_map(settings),
        "success": last["success"],
        "steps": last["steps"],
        "minutes": round((used.ru_utime + used.ru_stime) / 60, 1),
        "megabytes": used.ru_maxrss // 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to the runs.", allow_abbrev=False
    )
    parser.add_argument("case", help=f"a preset, {' or '.join(MAZES)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--out", type=Path, default=Path("runs/presets"))
    arguments, flags = parser.parse_known_args()
    for folder in arguments.out, (saved := RESULTS / "presets"):
        folder.mkdir(parents=True, exist_ok=True)
    for seed in arguments.seeds:
        words = (flag.lstrip("-").replace(".", "") for flag in flags)
        path = saved / f"{'-'.join([arguments.case, *words, str(seed)])}.json"
        try:
            with FileLock(arguments.out / f"{path.stem}.lock", timeout=0):
                if not path.exists():
                    found = measure(arguments.case, seed, flags, arguments.out / path.stem)
                    path.write_text(json.dumps(found))
        except Timeout:
            continue
        print(path.read_text(), flush=True)


if __name__ == "__main__":
    main()
