"""Success from the flag alone, with the default settings, on other people's tasks.

Each finished run's result is kept, so the script can be stopped and continued, and several copies
can run at once. A run uses one core, and its time is that core's.
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from tables import RESULTS

import goal_curriculum as gc
from goal_curriculum.envs.external.sources import EnvSource

DEVELOPMENT = (
    *("pick-place", "peg-insert-side", "bin-picking", "box-close", "assembly", "disassemble"),
    *("hammer", "door-open", "push-wall", "shelf-place", "stick-pull", "pick-out-of-hole"),
)
EXAMPLES = Path(__file__).parents[1] / "examples"
OTHERS = {
    "adroit": {"AdroitHandHammer-v1": 10**6, "AdroitHandDoor-v1": 10**6},
    "minigrid": {"MiniGrid-DoorKey-8x8-v0": 10**6, "MiniGrid-KeyCorridorS3R3-v0": 3 * 10**6},
    "ogbench": {"ogbench/cube-single-v0": 10**6, "ogbench/pointmaze-giant-v0": 10**7},
    "models": {"arm_and_cube.xml": 2 * 10**6, "acrobot.xml": 2 * 10**6},
    "open": {"AdroitHandRelocate-v1": 10**7, "ogbench/antmaze-large-v0": 2 * 10**7},
}
UNTIL, STRICTLY_UNTIL = 0.97, 0.99
"""A test can fall short of the validation, so Adroit gets the second. MiniGrid's falls short even
of that, and runs to the end."""
HELD_EPISODES = 20


def budgets(group: str) -> dict[str, int]:
    """`metaworld` has the 38 tasks that are kept for when the defaults no longer change."""
    if group == "development":
        return {f"metaworld/{name}-v3": 400_000 for name in DEVELOPMENT}
    if group == "metaworld":
        from goal_curriculum.envs.suites.meta_world import names

        return {name: 10**6 for name in names() if name not in budgets("development")}
    return OTHERS[group]


def success_at_the_end(name: str, run: gc.Run) -> float:
    """In whole episodes of the plain env, which go on after their first success."""
    env, ends = EnvSource(name).make(), []
    for seed in range(HELD_EPISODES):
        seen, over, info = env.reset(seed=seed)[0], [False], {}
        while not any(over):
            seen, _, *over, info = env.step(run.policy(seen))
        ends.append(bool(info.get("success", info.get("is_success"))))
    return float(np.mean(ends))


def measure(name: str, steps: int, seed: int, generator: str, folder: Path) -> dict:
    shutil.rmtree(folder, ignore_errors=True)  # A run that was stopped begins again: it is timed.
    until = STRICTLY_UNTIL if name in OTHERS["adroit"] else 0 if "MiniGrid" in name else UNTIL
    chosen: dict[str, Any] = {"steps": steps, "seed": seed, "until": until, "threads": 1}
    if generator != "default":
        chosen |= {"generator": generator, "learner": "sac"}
    began, is_model = time.process_time(), name.endswith(".xml")
    run = gc.train(**{"mjcf": EXAMPLES / name} if is_model else {"env": name}, out=folder, **chosen)
    seconds, last = time.process_time() - began, run.folder.read_progress()[-1]
    # A model's own rule reads the last step.
    at_the_end = run.success if is_model or not run.success else success_at_the_end(name, run)
    return {
        "method": "{generator}, {learner}".format_map(run.folder.read_settings()),
        "success": run.success,
        "at the end": at_the_end,
        "steps": last["steps"],
        "search": last.get("steps_search", 0),
        "minutes": round(seconds / 60, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=["development", "metaworld", *OTHERS])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to run")
    parser.add_argument("--generator", choices=["default", "search", "uniform"], default="default")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--steps", type=int, help="a budget other than the group's")
    parser.add_argument("--out", type=Path, default=Path("runs/manipulation"))
    arguments = parser.parse_args()
    for folder in arguments.out, (saved := RESULTS / "manipulation"):
        folder.mkdir(parents=True, exist_ok=True)
    for name, budget in budgets(arguments.group).items():
        steps = arguments.steps or budget
        for seed in arguments.seeds if any(part in name for part in arguments.only) else ():
            label = f"{name.rpartition('/')[2]}-{arguments.generator}-{steps}-{seed}"
            path, folder = saved / f"{label}.json", arguments.out / label
            try:
                with FileLock(arguments.out / f"{label}.lock", timeout=0):
                    if not path.exists():
                        found = measure(name, steps, seed, arguments.generator, folder)
                        path.write_text(json.dumps(found))
            except Timeout:
                continue
            print(label, path.read_text(), flush=True)


if __name__ == "__main__":
    main()
