"""A generator that holds its run still, so that a test can act at a known point of it."""

import time
from pathlib import Path

import goal_curriculum as gc

GATE = Path(__file__).with_name("closed")
DEADLINE_SECONDS = 200


class Gated(gc.FrontierGenerator):
    """It waits in its third batch for as long as a file named `closed` lies beside this one."""

    batches = 0

    def __init__(self, sandbox, seed):
        super().__init__(sandbox, seed=seed)

    def update(self, episodes):
        super().update(episodes)
        self.batches += 1
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.batches == 3 and GATE.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
