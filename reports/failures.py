"""The test tasks that fail: where they lie, and how their episodes ended."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from goal_curriculum.core.arrays import Bools, Floats, Snapshot
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.run_folder import Frame

MAX_LISTED = 1000
NEIGHBOURS = 3, 20
"""The failure rate near a task is that of the nearest twentieth of all, within these counts."""
STILL_SHARE, STILL_DISTANCE = 0.1, 1e-3
"""An object has not moved within this share of its distance from the target, or this distance."""


class Endings(NamedTuple):
    """For each test task, what is true of its failure. All are False where it was solved, and
    where the frame does not tell."""

    diverged: Bools
    not_held: Bools
    """It was at the goal on some step."""
    ended_early: Bools
    """The environment ended it, as after a fall."""
    out_of_time: Bools
    unmoved: Bools
    """Time ran out with the object where it began."""
    approaching: Bools
    """Time ran out, but at its latest pace the object would arrive in as much time again."""


def endings(frame: Frame) -> Endings:
    failed, known = ~frame.test_success, frame.details.get("episodes")
    if known is None:
        return Endings(*np.zeros((len(Endings._fields), len(failed)), bool))
    diverged = failed & known["diverged"]
    not_held = failed & ~diverged & known["touched"]
    rest = failed & ~diverged & ~not_held
    out_of_time = rest & ~known["terminated"]
    first, late, last = known.get("gaps", np.zeros((len(failed), 3))).T
    is_still = _is_still(known, first, last) if "moved" in known else np.zeros_like(failed)
    # Some tasks are not about the object that their suite names: it stays put in successes too.
    is_still &= not is_still[~failed].sum() > (~failed).sum() / 2
    is_near = (last < first) & (last < 4 * (late - last))
    return Endings(
        diverged,
        not_held,
        rest & known["terminated"],
        out_of_time,
        out_of_time & is_still,
        out_of_time & ~is_still & is_near,
    )


def _is_still(known: Snapshot, first_gaps: Floats, last_gaps: Floats) -> Bools:
    """Whether the object stayed put. One that only settles after the reset, as a lid drops onto a
    table, goes the same short way from most starts and gets no nearer to its target."""
    moved = known["moved"]
    is_alike = np.isclose(moved, np.median(moved), rtol=0.01) & (moved < first_gaps / 2)
    settles = is_alike.sum() >= max(3, len(moved) / 2) and np.ptp(known["starts"], axis=0).any()
    has_settled = settles & is_alike & (last_gaps > (1 - STILL_SHARE) * first_gaps)
    return np.asarray(has_settled | (moved <= np.maximum(STILL_SHARE * first_gaps, STILL_DISTANCE)))


def point_text(point: Floats) -> str:
    return f"({', '.join(f'{value:g}' for value in point.astype(float).round(3) + 0.0)})"


def failing_tasks(frame: Frame, scene: Scene) -> dict[str, list[object]]:
    """A table by its columns, with a row for each of the first failures. Tasks count from 1."""
    rows, known = np.flatnonzero(~frame.test_success)[:MAX_LISTED], frame.details.get("episodes")
    table: dict[str, list[object]] = {"Task": (frame.test_rows[rows] + 1).tolist()}
    if scene.test_parts:
        parts = np.repeat([*scene.test_parts], [*scene.test_parts.values()])
        table["Part"] = parts[frame.test_rows[rows]].tolist()
    places = known or ({scene.varies: frame.test_places} if scene.axes else {})
    names = ("Start", "Goal") if scene.axes else ("Object", "Target")
    for name, part in zip(names, ("starts", "goals"), strict=True):
        if part in places and (part == scene.varies or np.ptp(places[part], axis=0).any()):
            table[name] = [point_text(place) for place in places[part][rows]]
    table["Steps"] = frame.test_lengths[rows].tolist()
    if known:
        if "gaps" in known:
            table["Distance left"] = [f"{gap:.3g}" for gap in known["gaps"][rows, -1]]
        ended = endings(frame)
        texts = {
            "the simulation diverged": ended.diverged,
            "touched the goal, but did not stay": ended.not_held,
            "ended by the environment": ended.ended_early,
            "out of time, hardly moved": ended.unmoved,
            "out of time, still approaching": ended.approaching,
        }
        table["Ending"] = np.select([*texts.values()], [*texts], "out of time")[rows].tolist()
    return table


def where_it_fails(frame: Frame, scene: Scene) -> str:
    """Names the place with the highest failure rate, which need not have the most failures."""
    places = frame.test_places[:, : 3 if scene.side else 2]
    failed, task = places[~frame.test_success], scene.varies.removesuffix("s")
    if len(failed) == 0:
        return f"No test {task} fails."
    if len(failed) == len(places):
        return f"Every test {task} fails."
    if len(failed) == 1:
        return f"One still fails, at {point_text(failed[0].round(2))}."
    centres, everyone = np.unique(failed, axis=0), KDTree(places)
    nearest = int(np.clip(len(places) // 20, *NEIGHBOURS))
    radii = 1.001 * everyone.query(centres, [min(nearest, len(places))])[0][:, 0]
    near, failing = (
        tree.query_ball_point(centres, radii, return_length=True)
        for tree in (everyone, KDTree(failed))
    )
    rates = failing / near
    worst = np.flatnonzero(rates == rates.max())
    middle = worst[np.linalg.norm(centres[worst] - centres[worst].mean(axis=0), axis=1).argmin()]
    if (np.linalg.norm(centres[worst] - centres[middle], axis=1) <= radii[middle]).all():
        return (
            f"{len(failed):,} still fail. The rate is highest around "
            f"{point_text(centres[middle].round(2))}, where {failing[middle]} of the nearest "
            f"{near[middle]} fail."
        )
    low, high = (point_text(pick(centres[worst], axis=0).round(2)) for pick in (np.min, np.max))
    return (
        f"{len(failed):,} still fail. The share that fails peaks at {rates.max():.0%} in several "
        f"places between {low} and {high}."
    )
