"""Why a run falls short, as far as its folder shows, and what to try next.

Each check is a function from the run's data to a `Finding`, or to None.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from goal_curriculum.core.arrays import Bools, Floats, evenly_spread
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.labels import Label
from goal_curriculum.core.run_folder import (
    Frame,
    ProgressRow,
    RunFolder,
    rounded_return,
    score_name,
)
from goal_curriculum.reports.commands import Commands
from goal_curriculum.reports.data import shown_frames
from goal_curriculum.reports.failures import STILL_DISTANCE, endings
from goal_curriculum.reports.summary import compact, share_text

SOLVED = 0.95
"""From this success on, a run needs no more steps."""
LEAST_SHARE = 0.1
"""A cause is named if it explains half of the failures, and this share of all test tasks."""
WITHOUT_CURRICULUM = "uniform", "fixed", "list"
USERS_TASKS = "env", "mjcf"
LEAST_RISE = 0.05
DIVERGED_SHARE = 0.01
SEARCH_SHARE = 0.8
LEAST_UPDATES = 200
"""Few tasks are learned in fewer, so the advice to train on asks for at least as many."""
FIRST_TESTS = 4
"""Any policy fails at first, so a run in progress is not judged before it has had this many."""


class Finding(NamedTuple):
    """A fault, the figures that show it, and the next thing to try."""

    title: str
    evidence: str
    advice: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.title}. {self.evidence} {self.advice}" + f"\n  {self.command}" * bool(
            self.command
        )


@dataclass(frozen=True)
class RunData:
    """What a run folder holds, with its frames thinned to those that a report shows."""

    settings: dict[str, Any]
    result: dict[str, Any]
    scene: Scene
    rows: list[ProgressRow]
    frames: list[tuple[ProgressRow, Frame]]
    commands: Commands

    @classmethod
    def read(cls, folder: RunFolder) -> "RunData":
        settings, result, rows = (
            folder.read_settings(),
            folder.read_result(),
            folder.read_progress(),
        )
        frames, commands = shown_frames(folder, rows), Commands(folder, settings, result)
        return cls(settings, result, folder.read_scene(), rows, frames, commands)

    @property
    def final(self) -> Frame | None:
        """The last test's frame. An earlier one says nothing of the last policy."""
        return next((frame for row, frame in self.frames[-1:] if row is self.rows[-1]), None)

    @property
    def env_settings(self) -> dict[str, Any]:
        return self.settings.get(self.settings["task"], {})

    def more_steps(self) -> tuple[str, str]:
        """The advice to train on, and its command."""
        if self.result["status"] == "running":
            return "Let it train on.", ""
        if self.result["status"] != "finished":
            return "Train on.", self.commands.resume()
        last = self.rows[-1]
        least = LEAST_UPDATES * (last.get("steps_training") or 0) / max(last["iteration"], 1)
        steps = max(2 * self.settings.get("steps", 0), int(float(f"{least:.1g}")))
        return "Train for longer.", self.commands.resume(steps=steps)


def diagnose(run: RunData) -> list[Finding]:
    """Causes come before their effects. A healthy run has none."""
    if not run.rows:
        return []
    checks: list[Callable[[RunData], Finding | None]] = [diverges, search_finds_nothing]
    is_young = run.result["status"] == "running" and len(run.rows) < FIRST_TESTS
    is_judged = run.rows[-1]["steps"] and not is_young and not run.result.get("until_reached")
    if is_judged and _mostly_searched(run):  # Any other fault would be that of no training.
        checks += [search_took_the_budget]
    elif is_judged:
        # While success rises, a curriculum is still on its way to the test tasks.
        checks += [lambda run: still_rising(run) or practice_is_far(run)]
        if run.final and score_name(run.rows[-1]) == "success":
            checks += [hardly_moves, not_held, ends_early, out_of_time]
        checks += [never_rewarded]
    findings = [finding for check in checks if (finding := check(run))]
    return findings or ([last] if is_judged and (last := rarely_succeeds(run)) else [])


def _explained(run: RunData, cause: Bools) -> str:
    """Such as "31 of the 40 failing", if the cause explains enough failures. Otherwise empty."""
    assert run.final
    failures = int((~run.final.test_success).sum())
    is_enough = cause.sum() >= max(failures / 2, LEAST_SHARE * len(cause))
    some = "all" if cause.sum() == failures else f"{cause.sum():,} of the"
    return f"{some} {failures:,} failing" if is_enough else ""


def diverges(run: RunData) -> Finding | None:
    in_training, episodes = run.rows[-1]["diverged"], sum(row["episodes"] for row in run.rows)
    in_test = endings(run.final).diverged if run.final else np.zeros(1)
    if in_training <= max(DIVERGED_SHARE * episodes, 2) and in_test.mean() <= DIVERGED_SHARE:
        return None
    evidence = (
        f"It happened {in_training:,.0f} times in {episodes:,.0f} training episodes and their walks"
    )
    if in_test.any():
        evidence += f", and in {in_test.sum():,} of {len(in_test):,} test episodes"
    advice = {
        "mjcf": 'In the model\'s <option>, halve the timestep or set integrator="implicitfast".',
        "env": "Look for what makes the env's observation or reward infinite, NaN or huge. With "
        "physics, halve the time step or weaken the actuators.",
    }.get(run.settings["task"], "Shorten the physics' time step, or weaken the actions.")
    return Finding("Simulations diverge", f"{evidence}.", advice)


def search_finds_nothing(run: RunData) -> Finding | None:
    last = run.rows[-1]
    if last.get("generator_paths") != 0 or not last.get("steps_search"):
        return None
    gap = last.get("generator_goal_gap")
    if last["success"] >= (SOLVED if gap is None else LEAST_SHARE):
        return None
    evidence = f"The search found no success in {last['steps_search']:,.0f} steps."
    if (left := last.get("generator_nearest")) is not None:
        evidence += f" At best the object came {1 - left:.0%} of the way to its target."
    title = "There is no success to learn from"
    if gap is not None:
        title, radii = "The search has found no path", gap / run.scene.goal_radius
        evidence += f" Training uses HGG's goals, {radii:.1f} success radii from the true ones."
    advice, command = run.more_steps()
    advice = (
        "If you have solved episodes, start a new run with --search.demonstrations. "
        f"Otherwise {advice.lower()}"
    )
    return Finding(title, evidence, advice, command)


def never_rewarded(run: RunData) -> Finding | None:
    """Training on an env's own reward, which was always 0, or the same cost for every episode."""
    if score_name(run.rows[-1]) != "return" or any(row["return_std"] for row in run.rows):
        return None
    returns = {row[key] for row in run.rows for key in ("return", "training_return")} - {None}
    if len(returns) != 1 or (only := returns.pop()) > 0:
        return None
    evidence = f"Every episode had a return of {rounded_return(only)}, in training and in tests."
    advice = "Give the env a success test: put `is_success` in its info, or set --success."
    return Finding("There is no reward to learn from", evidence, advice)


def _mostly_searched(run: RunData) -> bool:
    return bool((run.rows[-1].get("steps_search") or 0) > SEARCH_SHARE * run.rows[-1]["steps"])


def search_took_the_budget(run: RunData) -> Finding | None:
    """It has found a success, but too late to practise it."""
    last = run.rows[-1]
    searched, trained = last.get("steps_search") or 0, last.get("steps_training") or 0
    if not last.get("generator_paths") or last["success"] >= SOLVED:
        return None
    evidence = (
        f"It has found a way to the goal, but took {searched:,.0f} of the {last['steps']:,.0f} "
        f"steps, and training got only {trained:,.0f}."
    )
    return Finding("The search took nearly all of the steps", evidence, *run.more_steps())


def still_rising(run: RunData) -> Finding | None:
    """The last test is about the best, and well above all up to three quarters of the run."""
    last, name = run.rows[-1], score_name(run.rows[-1])
    steps, scores = (np.array([row[key] for row in run.rows]) for key in ("steps", name))
    late = np.flatnonzero((steps >= steps[-1] / 2) & (steps < steps[-1]))
    if len(late) == 0 or (name == "success" and scores[-1] >= SOLVED):
        return None
    before, latest, least = (
        late[np.abs(steps[late] - 0.75 * steps[-1]).argmin()],
        scores[-1],
        LEAST_RISE,
    )
    then = next((frame for row, frame in run.frames if row["steps"] >= steps[before]), None)
    count = len(then.test_lengths) if then else 1
    if name == "return":  # It has no scale but its range and its standard error.
        least = max(2 * LEAST_RISE * np.ptp(scores), 2 * last["return_std"] / np.sqrt(count))
    elif then and run.final:  # An earlier test may have been a sample. Compare the same tasks.
        solved = run.final.test_success
        latest = min(latest, solved[evenly_spread(len(solved), count)].mean())
        least = max(least, 1.5 / count)
    if latest - scores[: before + 1].max() <= least or scores.max() - scores[-1] > least:
        return None
    text = share_text if name == "success" else rounded_return
    evidence = (
        f"It went from {text(scores[before])} to {text(scores[-1])} in the last "
        f"{compact(steps[-1] - steps[before])} steps."
    )
    title = "Success" if name == "success" else "The return"
    return Finding(f"{title} is still rising", evidence, *run.more_steps())


def practice_is_far(run: RunData) -> Finding | None:
    """By how far back along its paths the generator has come, or else on the map. A map may leave
    out what differs, such as an arm's pose, but then training succeeds where the test does not."""
    last, part = run.rows[-1], run.scene.varies if run.scene.axes else "starts"
    if run.settings["generator"] == "uniform" or last["success"] is None:
        return None
    title, advice = f"Practice has not come near the test {part}", run.more_steps()
    baseline = (
        "Its reach has stopped growing. Compare with practice on tasks like the test's.",
        run.commands.repeat(generator="uniform"),
    )
    if (way := last.get("generator_way_back")) is not None:
        has_paths = last.get("generator_paths") != 0
        if not has_paths or last.get("generator_paths_done") or max(way, last["success"]) > 0.5:
            return None
        evidence = f"It has come only {way:.0%} of the way back from the goal along its paths."
        return Finding(title, evidence, *advice)
    gaps, earlier = (_practice_gaps(run, share * last["steps"]) for share in (1, 0.75))
    if run.final and gaps is not None:
        places = np.unique(run.final.test_places, axis=0)
        spacing = np.median(KDTree(places).query(places, [2])[0]) if len(places) > 1 else 0.0
        is_far = ~run.final.test_success & (gaps > 2 * max(spacing, run.scene.goal_radius))
        if count := _explained(run, is_far):
            gap = np.median(gaps[is_far])
            is_stalled = earlier is not None and gap > 0.95 * np.median(earlier[is_far])
            is_stalled &= last["iteration"] >= LEAST_UPDATES / 4
            evidence = f"For {count} {part}, the nearest practised one is a median {gap:.3g} away."
            return Finding(title, evidence, *(baseline if is_stalled else advice))
    trained = next((row for row in reversed(run.rows) if row["episodes"] >= 20), None)
    if (
        trained
        and trained["training_success"] >= 0.8
        and max(trained["success"], last["success"]) <= 0.3
    ):
        evidence = (
            f"Success is {share_text(trained['training_success'])} in training but "
            f"{share_text(last['success'])} in the test, so the practised tasks are easier."
        )
        return Finding(
            title, evidence, "Compare with practice on tasks like the test's.", baseline[1]
        )
    return None


def _practice_gaps(run: RunData, steps: float) -> Floats | None:
    """From each test task to the nearest that had been practised after so many steps."""
    frames = [frame for row, frame in run.frames if row["steps"] <= steps and frame.places.size]
    practised = [frame.places[frame.labels != Label.UNTRIED] for frame in frames]
    if not run.final or not sum(map(len, practised)):
        return None
    if run.scene.varies == "goals" and "paired_goals" in run.final.details:
        return None  # The places are starts.
    tree = KDTree(np.unique(np.vstack(practised), axis=0))
    return np.asarray(tree.query(run.final.test_places)[0])


def hardly_moves(run: RunData) -> Finding | None:
    assert run.final
    unmoved = endings(run.final).unmoved
    if not (count := _explained(run, unmoved)):
        return None
    subject = run.scene.subject or ("the body" if run.scene.test_spacing else "the object")
    most = run.final.details["episodes"]["moved"][unmoved].max(initial=STILL_DISTANCE)
    evidence = f"In {count} test episodes it stays within {most:.2g} of where it began."
    was_moved = any(
        row.get("generator_paths") or (row.get("generator_nearest") or 1) < 0.9 for row in run.rows
    )
    if run.settings["generator"] in WITHOUT_CURRICULUM:
        advice = (
            "Random actions rarely move it. Let a search find the first successes.",
            run.commands.repeat(generator="search"),
        )
    elif run.settings["task"] in USERS_TASKS and not (was_moved or run.final.test_success.any()):
        text, command = run.more_steps()
        advice = f"Watch a failure to check that it can be moved. Then {text.lower()}", command
    else:
        advice = run.more_steps()
    return Finding(f"{subject.capitalize()} hardly moves", evidence, *advice)


def not_held(run: RunData) -> Finding | None:
    assert run.final
    if not (count := _explained(run, endings(run.final).not_held)):
        return None
    advice, command = run.more_steps()
    if "hold" in run.env_settings:
        advice += " If a touch is enough, start again with --hold 0."
    elif run.settings["task"] == "env":
        advice += " If a touch is enough, give the env the attribute holds_goal = False."
    evidence = f"The goal is reached in {count} episodes, but success means staying there."
    return Finding("The goal is touched but not held", evidence, advice, command)


def ends_early(run: RunData) -> Finding | None:
    assert run.final
    early = endings(run.final).ended_early
    if not (count := _explained(run, early)):
        return None
    steps = np.median(run.final.test_lengths[early])
    evidence = f"It terminates {count} episodes, as after a fall, at a median {steps:,.0f} steps."
    advice, command = run.more_steps()
    advice = f"Watch a failure to check that this can be avoided. Then {advice.lower()}"
    return Finding("The environment ends episodes early", evidence, advice, command)


def out_of_time(run: RunData) -> Finding | None:
    """Most failures of a sparse task end at the time limit. More time is worth trying only if they
    were still on their way, or if successes keep coming right up to the limit."""
    assert run.final
    solved, lengths, ended = run.final.test_success, run.final.test_lengths, endings(run.final)
    limit = int(lengths.max())
    is_close = solved & (lengths > 0.8 * limit) & (lengths < limit)
    if count := _explained(run, ended.approaching):
        evidence = f"After {limit:,} steps, {count} episodes were still approaching the goal."
    elif is_close.sum() >= max(3, 0.15 * solved.sum()) and (
        count := _explained(run, ended.out_of_time & ~ended.unmoved)
    ):
        evidence = (
            f"The limit of {limit:,} steps ends {count} episodes, and {is_close.sum():,} of the "
            f"{solved.sum():,} solved ones take over four fifths of it."
        )
    else:
        return None
    advice = run.more_steps()
    if run.settings["task"] in USERS_TASKS or run.env_settings.get("machine"):
        advice = (
            "Allow longer episodes, if the task permits.",
            run.commands.repeat(horizon=2 * limit),
        )
    return Finding("Episodes run out of time", evidence, *advice)


def rarely_succeeds(run: RunData) -> Finding | None:
    """What is left to say of a run that has learned nothing for no other known reason."""
    rows = [row for row in run.rows if row.get("training_success") is not None]
    episodes = sum(row["episodes"] for row in rows)
    solved = round(sum(row["episodes"] * row["training_success"] for row in rows))
    if not episodes or max(solved / episodes, run.rows[-1]["success"]) > LEAST_RISE:
        return None
    evidence = (
        f"With {solved:,} successes in {episodes:,.0f} episodes, it has little to learn from."
    )
    if run.settings["generator"] in WITHOUT_CURRICULUM:
        advice = "Let a search find the first successes."
        command = run.commands.repeat(generator="search")
    else:
        text, command = run.more_steps()
        advice = f"Watch a failure to check that the task can be solved. Then {text.lower()}"
    return Finding("Training hardly ever succeeds", evidence, advice, command)
