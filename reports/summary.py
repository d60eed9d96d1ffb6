"""The report's words: what was learned, where it fails, and what it cost."""

import numpy as np
from scipy.spatial import KDTree

from goal_curriculum.core.run_folder import Frame, ProgressRow
from goal_curriculum.core.scene import Scene

PURPOSES = {
    "training": "training episodes",
    "filters": "feasibility filter",
    "labelling": "labelling rollouts",
    "evaluation": "test (counted apart)",
}


def compact(count: float) -> str:
    """8,192 → 8.19k and 7,995,000 → 8M."""
    rounded = float(f"{count:.3g}")
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def failures(frame: Frame, scene: Scene) -> str:
    failed = frame.test_places[~frame.test_success, :2]
    if len(failed) == 0:
        return "No test start fails."
    if len(failed) == len(frame.test_places):
        return "Every test start fails."
    neighbours = KDTree(failed).query_ball_point(
        failed, 2.1 * scene.test_spacing, return_length=True
    )
    x, y = (f"{value:g}" for value in failed[np.argmax(neighbours)].astype(float).round(2) + 0.0)
    if len(failed) == 1:
        return f"One still fails, at ({x}, {y})."
    return f"{len(failed)} still fail, most densely around ({x}, {y})."


def spending(row: ProgressRow, unit: str) -> list[tuple[str, float, str]]:
    """Name, share and amount of each use of `unit`, which is steps or seconds."""
    amounts = {
        name.removeprefix(f"{unit}_"): value
        for name, value in row.items()
        if name.startswith(f"{unit}_")
    }
    if unit == "steps":
        amounts["evaluation"] = row["evaluation_steps"]
    show, total = compact if unit == "steps" else duration, sum(amounts.values())
    return [
        (PURPOSES.get(name, name), value / total, show(value))
        for name, value in amounts.items()
        if value
    ]
