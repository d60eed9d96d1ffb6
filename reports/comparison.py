"""The page that compares runs: for each task, curves, a table, and who is likely to beat whom."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from goal_curriculum.core.arrays import Floats, evenly_spread
from goal_curriculum.core.errors import require
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.snapshots import write_text
from goal_curriculum.reports.groups import Defaults, Run, grouped, read_run
from goal_curriculum.reports.page import TEMPLATES
from goal_curriculum.reports.statistics import (
    bootstrap_interval,
    first_at,
    interquartile_mean,
    probability_of_improvement,
)
from goal_curriculum.reports.summary import compact, duration

CURVE_POINTS = 80
MAX_RIVALS = 12
"""The table of pairs keeps the best of more groups than this."""
SAME_END = 0.02
"""Runs of one budget stop a batch or so apart. Within this share they count as equally long."""


def success_at(run: Run, axis: str, positions: Floats) -> Floats:
    """Between two tests it is interpolated. Before the first and beyond the last it is NaN."""
    known = getattr(run, axis)
    scores = np.interp(positions, known, run.success, left=np.nan)
    return np.where(positions <= (1 + SAME_END) * known[-1], scores, np.nan)


def curve(runs: list[Run], axis: str) -> list[dict[str, Any]]:
    """The interquartile mean and its interval, in a piece for each set of runs that get so far."""
    positions = np.linspace(0, max(getattr(run, axis)[-1] for run in runs), CURVE_POINTS)
    scores = np.array([success_at(run, axis, positions) for run in runs])
    known, pieces = np.isfinite(scores), []
    changes = 1 + np.flatnonzero(np.diff(known, axis=1).any(axis=0))
    for columns in np.split(np.arange(CURVE_POINTS), changes):
        present = known[:, columns[0]]
        if not present.any():
            continue
        if columns[0] and known[present, columns[0] - 1].all():  # So that pieces meet.
            columns = np.append(columns[0] - 1, columns)
        part = scores[present][:, columns]
        band = bootstrap_interval(interquartile_mean, part)
        pieces.append(
            {
                "x": positions[columns].round(2).tolist(),
                "mean": interquartile_mean(part).round(3).tolist(),
                "band": None if band is None else band.round(3).tolist(),
                "whole": bool(present.all()),
            }
        )
    return pieces


def common_steps(runs: list[Run]) -> float:
    """The budget at which runs can be compared: the furthest that all of them reach."""
    ends = np.array([run.steps[-1] for run in runs])
    return float(ends[ends <= (1 + SAME_END) * ends.min()].max())


def counted(runs: list[Run]) -> list[Run]:
    """Without unfinished runs that are far behind, which would drag all back to their steps."""
    longest = max(run.steps[-1] for run in runs)
    return [run for run in runs if run.status == "finished" or run.steps[-1] >= longest / 2]


def _scores(runs: list[Run], steps: float) -> Floats:
    scores = np.array([success_at(run, "steps", np.array(steps)) for run in runs])
    return scores[np.isfinite(scores)]


def _estimate(statistic: Any, *samples: Floats) -> str:
    interval = bootstrap_interval(statistic, *samples)
    spread = "" if interval is None else " [{:.2f}, {:.2f}]".format(*interval)
    return f"{statistic(*samples):.2f}{spread}"


def _reached(runs: list[Run], threshold: float) -> dict[str, str]:
    """Medians in which a run that never gets there counts as the slowest."""
    steps, seconds = (
        np.array([first_at(threshold, getattr(run, axis), run.success) for run in runs])
        for axis in ("steps", "seconds")
    )
    known = np.isfinite(np.median(steps))
    return {
        "reached": f"{np.isfinite(steps).sum()} of {len(runs)}",
        "steps_to": compact(np.median(steps)) if known else "–",
        "time_to": duration(np.median(seconds)) if known else "–",
    }


def _group(label: str, runs: list[Run], threshold: float, page: Path) -> dict[str, Any]:
    kept = counted(runs)
    steps, seeds = common_steps(kept), [run.seed for run in runs]
    return {
        "label": label,
        "steps": compact(steps),
        "success": _estimate(interquartile_mean, _scores(kept, steps)),
        "left_out": len(runs) - len(kept),
        "repeats_seeds": len(set(seeds)) < len(seeds),
        **_reached(kept, threshold),
        "runs": [
            {
                "name": run.folder.path.resolve().name,
                "link": quote(Path(os.path.relpath(run.folder.report, page.parent)).as_posix()),
                "seed": run.seed,
                "status": run.status,
                "success": run.success[-1],
                "steps": compact(run.steps[-1]),
            }
            for run in runs
        ],
    }


def _lines(label: str, runs: list[Run]) -> dict[str, Any]:
    def thinned(run: Run) -> dict[str, Any]:
        rows = evenly_spread(len(run.steps), CURVE_POINTS)
        names = "steps", "seconds", "success"
        return {"seed": run.seed} | {n: getattr(run, n)[rows].round(3).tolist() for n in names}

    curves = {axis: curve(runs, axis) for axis in ("steps", "seconds")}
    return {"label": label, "runs": [thinned(run) for run in runs], **curves}


def _improvement(ours: list[Run], theirs: list[Run]) -> dict[str, Any] | None:
    steps = common_steps(ours + theirs)
    samples = _scores(ours, steps), _scores(theirs, steps)
    if not all(map(len, samples)):
        return None
    return {
        "chance": float(probability_of_improvement(*samples)),
        "text": _estimate(probability_of_improvement, *samples),
        "steps": compact(steps),
    }


def _section(title: str, runs: list[Run], threshold: float, page: Path) -> dict[str, Any]:
    groups = grouped(runs, lambda run: run.settings, "generator")
    kept = {label: counted(members) for label, members in groups.items()}
    finals = {
        label: float(interquartile_mean(_scores(members, common_steps(members))))
        for label, members in kept.items()
    }
    best = sorted(groups, key=lambda label: -finals[label])[:MAX_RIVALS]
    rivals = [label for label in groups if label in best]
    return {
        "title": title,
        "groups": [_group(label, members, threshold, page) for label, members in groups.items()],
        "lines": [_lines(label, members) for label, members in groups.items()],
        "pairs": {
            ours: [
                None if ours == other else _improvement(kept[ours], kept[other]) for other in rivals
            ]
            for ours in rivals
        },
    }


def write_comparison(
    folders: list[RunFolder], out: Path, threshold: float, defaults: Defaults
) -> str:
    """Write the page. Returns its tables as Markdown."""
    require(0 < threshold <= 1, f"the threshold is a success above 0 and up to 1, got {threshold}")
    read = {folder: read_run(folder, defaults) for folder in folders}
    runs = [run for run in read.values() if run]
    require(runs, "none of these runs has a test result yet")
    tasks = grouped(runs, lambda run: run.task, "task")
    sections = [_section(title, members, threshold, out) for title, members in tasks.items()]
    page = TEMPLATES.get_template("comparison.html").render(
        sections=sections,
        count=len(runs),
        threshold=threshold,
        untested=[folder.path.name for folder, run in read.items() if not run],
        data={"threshold": threshold, "sections": [section["lines"] for section in sections]},
    )
    write_text(out, page)
    return _markdown(sections, threshold)


def _markdown(sections: list[dict[str, Any]], threshold: float) -> str:
    heads = "Task", "Method", "Steps", "Success", f"Runs at {threshold:g}", "Steps to it", "Seeds"
    rows: list[tuple[str, ...]] = [heads, ("---",) * len(heads)]
    for section in sections:
        for group in section["groups"]:
            cells = (group[key] for key in ("label", "steps", "success", "reached", "steps_to"))
            seeds = ", ".join(f"{run['success']:.2f}" for run in group["runs"])
            rows.append((section["title"], *cells, seeds))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
