"""Peak resident memory of whole runs, and the cost of a full replay buffer. Linux only."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from tables import save_row
from timing import timing

from goal_curriculum import make_world
from goal_curriculum.experiments import saving, training
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.experiments.settings.sources import Table
from goal_curriculum.reports.summary import compact

SHORT_RUN_STEPS = {"point-maze": 700_000, "ant-maze": 200_000}
BUFFER_ROWS = 2_000_000
FILLING = {
    "learner": "ddpg",
    "generator": "uniform",
    "simulations": 256,
    "batch_steps": 12_800,
    "updates_per_step": 0.002,
    "steps": 3 * BUFFER_ROWS,
}
"""Few updates fill the buffer quickly, and leave checkpoints a larger share of the time."""


class Cost(NamedTuple):
    megabytes: float
    checkpoint_share: float


def train(task: str, flags: Table) -> Cost:
    spent: Counter[str] = Counter()
    began = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as out,
        timing(saving, "save_checkpoint", spent, "saving"),
    ):
        training.start_run(load_settings(task, flags), out)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return Cost(peak, spent["saving"] / (time.perf_counter() - began))


def cost_of(task: str, flags: Table) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(train, task, flags).result()


def growth() -> None:
    for task, steps in SHORT_RUN_STEPS.items():
        short, long = (cost_of(task, {"steps": n * steps}).megabytes for n in (1, 10))
        peaks = {"Peak": f"{short:.0f} MB", "Peak at ten times the steps": f"{long:.0f} MB"}
        save_row("memory-growth", {"Preset": task, "Steps": compact(steps)}, peaks)


def buffer() -> None:
    sizes = make_world("point-nd").sizes
    contents = 4 * BUFFER_ROWS * (sizes.inputs + sizes.action) / 1e6
    empty = cost_of("point-nd", FILLING | {"buffer_steps": 1000, "steps": BUFFER_ROWS // 2})
    full = cost_of("point-nd", FILLING | {"buffer_steps": BUFFER_ROWS})
    figures = {
        "Inputs and actions": f"{contents:.0f} MB",
        "Peak without": f"{empty.megabytes:.0f} MB",
        "Peak with": f"{full.megabytes:.0f} MB",
        "Rise ÷ contents": f"{(full.megabytes - empty.megabytes) / contents:.2f}",
        "Checkpoints' share of the run": f"{full.checkpoint_share:.1%}",
    }
    save_row("memory-buffer", {"Rows": compact(BUFFER_ROWS)}, figures)


def main() -> None:
    measures = {"growth": growth, "buffer": buffer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    measures[parser.parse_args().measure]()


if __name__ == "__main__":
    main()
