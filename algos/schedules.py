"""How a learner's steps shrink over a run, and how the tested policy follows the trained one."""

import math
from typing import Literal

Schedule = Literal["constant", "linear", "cosine"]


def scheduled_share(schedule: Schedule, progress: float, final: float) -> float:
    """final + (1 − final) · s(x), where x is the progress up to 1, and s is 1, 1 − x or
    ½ (1 + cos πx)."""
    x = min(progress, 1.0)
    shape = {"constant": 1.0, "linear": 1 - x, "cosine": (1 + math.cos(math.pi * x)) / 2}[schedule]
    return 1.0 if schedule == "constant" else final + (1 - final) * shape


def averaging_share(updates: int, window: int) -> float:
    """max(1 / window, 8 / (n + 7)) at update n, so a young run averages an eighth of itself."""
    return max(1 / window, 8 / (updates + 7))
