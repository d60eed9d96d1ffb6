"""The figures that the page draws, thinned so that its size does not grow with the run."""

from dataclasses import asdict
from typing import Any

import numpy as np

from goal_curriculum.core.arrays import Floats, evenly_spread
from goal_curriculum.core.run_folder import Frame, ProgressRow, RunFolder

MAX_FRAMES = 100
MAX_CURVE_POINTS = 1000


def page_data(folder: RunFolder, rows: list[ProgressRow]) -> dict[str, Any]:
    curve_rows = [rows[index] for index in evenly_spread(len(rows), MAX_CURVE_POINTS)]
    frame_rows = [rows[index] for index in evenly_spread(len(rows), MAX_FRAMES)]
    frames = [folder.read_frame(row["iteration"]) for row in frame_rows]
    return {
        "scene": asdict(folder.read_scene()),
        "curves": {name: [_short(row[name]) for row in curve_rows] for name in rows[0]},
        "testPlaces": _plane(frames[0].test_places),
        "frames": [_frame(row, frame) for row, frame in zip(frame_rows, frames, strict=True)],
    }


def _short(value: float | None) -> float | None:
    return float(f"{value:.5g}") if value is not None and np.isfinite(value) else None


def _plane(points: Floats) -> list[Any]:
    return points[..., :2].astype(float).round(2).tolist()


def _frame(row: ProgressRow, frame: Frame) -> dict[str, Any]:
    return {
        "iteration": row["iteration"],
        "steps": row["steps"],
        "success": row["success"],
        "places": _plane(frame.places),
        "labels": frame.labels.tolist(),
        # Steps to the goal, or 0 where it was not reached.
        "solvedIn": (frame.test_lengths * frame.test_success).tolist(),
        "arrows": _plane(frame.arrows),
        "pathTasks": frame.path_tasks.tolist(),
        "paths": _plane(frame.paths),
    }
