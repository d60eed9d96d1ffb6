"""What each generator costs beside training, with 10,000 and with 100,000 stored states.

A generator's store is filled with made-up states, and it then serves a real run on a point maze.
Its time is all that it spends outside simulators and policies: walks and trials are steps, and are
paid for in the budget. Use an idle machine.
"""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from typing import Any

import numpy as np
from plain import PLAIN_TRPO
from tables import save_row
from timing import timing

from goal_curriculum.core.rollouts.trajectories import blank_trajectories
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.generators.learning_progress import alp_gmm
from goal_curriculum.generators.simple import ListGenerator

SIZES = 10_000, 100_000
OF_STARTS = "frontier", "archive", "brownian", "oracle", "self-play", "list", "tscl", "uniform"
OF_GOALS = "goal-gan", "sagg-riac", "alp-gmm"
OF_HINDSIGHT = "hgg", "hssgg", "mega"
"""They run on fetch-push, with the off-policy learner that they were made for."""
OWN_WORK = "prepare", "propose", "review", "update", "watch"
SIMULATING = "simulate", "rollout"


def fill(experiment: Experiment, name: str, count: int) -> None:
    generator: Any = experiment.generator
    world, rng = experiment.world, np.random.default_rng(0)
    tasks = world.sample_tasks(count, rng) if name not in OF_HINDSIGHT else Tasks.none()
    if name == "archive":  # The worst case: each state has a cell of its own.
        generator._store(tasks.starts)
    elif name == "frontier":  # It thins them to its capacity.
        for part in np.array_split(tasks.starts, count // 100):
            generator.buffer.add(part, world.locate(part), rng)
    elif name == "list":
        experiment.generator = experiment.exploration.generator = ListGenerator(tasks, seed=0)
    elif hasattr(generator, "replay"):
        starts = tasks.starts[:, : generator._first.starts.shape[1]]
        spacing, generator.replay.spacing = generator.replay.spacing, 0
        generator.replay.append(Tasks(tasks.ids + 10**9, starts, tasks.goals))
        generator.replay.spacing = spacing
    elif name == "alp-gmm":
        generator._history = np.column_stack([tasks.goals, rng.random(count)])[
            : alp_gmm.MAX_HISTORY
        ]
    elif name == "sagg-riac":
        for first in range(0, count, 1000):
            generator.update(Episodes.on(tasks[first : first + 1000], rng.random(1000) < 0.5, 1, 0))
    elif name in OF_HINDSIGHT:
        paths = blank_trajectories(world, generator.watches, count // (world.horizon + 1))
        own = world.sample_tasks(len(paths), rng)
        steps = rng.normal(0, 0.005, paths.achieved.shape)
        paths.achieved[:] = world.achieved_goals(own.starts)[:, None] + steps.cumsum(axis=1)
        paths.states[:] = own.starts[:, None]
        generator.watch(Episodes.on(own, False, world.horizon, 0), paths)


def shares_of_time(name: str, count: int, seconds: float) -> tuple[float, float]:
    """Of keeping and serving its states, and of training a network of its own."""
    flags: dict[str, Any] = {"generator": name, "steps": 10**9}
    if name == "archive":
        flags["cell_size"] = 0.01
    if name in OF_HINDSIGHT:
        flags["learner"] = "ddpg"
    if name in ("hgg", "hssgg"):
        flags["pool_size"] = count // 51
    task = "fetch-push" if name in OF_HINDSIGHT else "point-maze" + "-goals" * (name in OF_GOALS)
    if name in OF_STARTS and name != "frontier":
        flags |= PLAIN_TRPO
    experiment = Experiment(load_settings(task, flags))
    fill(experiment, name, count)
    for _ in range(10):
        experiment.iterate()
    spent: Counter[str] = Counter()

    generator: Any = experiment.generator
    simulating = [(experiment.sandbox, m) for m in SIMULATING]
    fitting = [(generator.alice, "update")] if name == "self-play" else []
    fitting += [(generator, "train")] * (name == "goal-gan")
    timers = ExitStack()
    own = [(generator, method) for method in OWN_WORK]
    for kind, places in ("own", own), ("simulating", simulating), ("fitting", fitting):
        for owner, method in places:
            timers.enter_context(timing(owner, method, spent, kind))
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds * (2 if name in OF_HINDSIGHT else 1):
        experiment.iterate()
    timers.close()
    return (spent["own"] - spent["simulating"] - spent["fitting"]) / elapsed, spent[
        "fitting"
    ] / elapsed


def main() -> None:
    names = (*OF_STARTS, *OF_GOALS, *OF_HINDSIGHT)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generator", choices=names, action="append")
    parser.add_argument("--seconds", type=float, default=4, help="for each generator and size")
    arguments = parser.parse_args()
    for name in arguments.generator or names:
        (small, _), (large, fitting) = (
            shares_of_time(name, count, arguments.seconds) for count in SIZES
        )
        shares = {"10,000 states": f"{small:.1%}", "100,000 states": f"{large:.1%}"}
        shares["Training its own network"] = f"{fitting:.0%}" if fitting else ""
        save_row("generator-cost", {"Generator": name}, shares)


if __name__ == "__main__":
    main()
