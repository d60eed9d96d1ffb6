"""Whether a user's env does what curricula rely on. Each check plays a few steps of it."""

import math
import random
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.protocols import Capabilities, Capability
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.wrappers.reset import (
    ResetOptions,
    Step,
    attribute,
    clocks_of,
    horizon_of,
    is_new_goal,
    layers,
    success_in,
    with_reset_wrapper,
)
from goal_curriculum.core.wrappers.space_adapter import SpaceAdapter, bounds_of, spaces_of
from goal_curriculum.envs.external.endings import Ending, ending_of
from goal_curriculum.envs.external.rewards import batched_rewards, rules_of
from goal_curriculum.envs.external.sources import EnvSource

MAX_HORIZON = 10_000
SHORT_ROLLOUT = 5
RESETS = 30
RANDOM_STEPS = 300
"""Whole random episodes are played until there are this many steps."""
BLOW_UP = 1e5
"""How many times larger than those of random episodes a value must be to count as diverged."""
TOLERANCE = 0.01
"""Of a restored rollout, as a share of how far the values move. Contact solvers are not exact."""

Status = Literal["ok", "absent", "failed"]


class Finding(NamedTuple):
    question: str
    status: Status
    note: str


class Absent(InputError):
    """The env lacks a method that only some generators need."""


@dataclass(frozen=True)
class CheckResult:
    findings: dict[str, Finding]
    horizon: int
    rules: GoalRules | None
    repeats: float = 1.0
    """The env's steps in one step of its wrappers."""
    places: Floats | None = None
    """The goals that random episodes achieved."""
    sound_limit: float = np.inf
    reward_limit: float = np.inf
    """An observation or a reward as large as its limit comes from a blow-up."""
    reads_last_step: bool = False
    """An episode's success is its last step's. Otherwise any step counts, but for a held goal."""
    reports_last_step_only: bool = False
    """On earlier steps the env does not say whether it is at its goal."""

    def lack(self, name: str) -> str:
        """What to mend for that check to pass; empty if it does."""
        return "" if self.findings[name].status == "ok" else self.findings[name].note

    @property
    def capabilities(self) -> Capabilities:
        """As far as the checks can tell them."""
        notes = {name: self.lack(check) for name, check in PROVED_BY.items()}
        return Capabilities(missing={name: note for name, note in notes.items() if note})

    @property
    def obstacle(self) -> str:
        """What keeps every generator from this env, if anything."""
        return next((note for name in ESSENTIAL if (note := self.lack(name))), "")


def require_finite(values: Iterable[Floats], seed: int, start: Floats | None = None) -> None:
    """Of what a reset gave."""
    if not all(np.isfinite(each).all() for each in values):
        placed = "" if start is None else f", then set_state({start.round(4).tolist()}),"
        raise InputError(f"the env's reset(seed={seed}){placed} gave values that are not finite")


class _Options(dict[str, Any]):
    """Reset options that note which of them the env looks at."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.unread = set(options)

    def __getitem__(self, key: str) -> Any:
        self.unread.discard(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self.unread.discard(key)
        return super().__contains__(key)

    def __iter__(self) -> Iterator[str]:
        self.unread.clear()
        return super().__iter__()

    def __getattribute__(self, name: str) -> Any:
        if name in ("keys", "items", "values", "copy", "pop", "setdefault"):
            self.unread.clear()
        return super().__getattribute__(name)

    def get(self, key: str, default: Any = None) -> Any:
        self.unread.discard(key)
        return super().get(key, default)


@contextmanager
def _global_streams_kept() -> Iterator[None]:
    streams = np.random.get_state(), random.getstate()  # noqa: NPY002
    yield
    np.random.set_state(streams[0])  # noqa: NPY002
    random.setstate(streams[1])


class _Checker:
    def __init__(self, source: EnvSource, env: gym.Env, twin: gym.Env | None) -> None:
        self.source, self.env, self.twin = source, env, twin
        self.is_current = source.task_version > 1
        self.findings: dict[str, Finding] = {}
        self.found = CheckResult(self.findings, 0, None)
        self.episodes: list[list[Step]] = []
        """Of random actions."""

    def _note(self, **facts: Any) -> None:
        self.found = replace(self.found, **facts)

    def run(self, name: str, check: Callable[["_Checker"], str]) -> None:
        status: Status = "ok"
        try:
            note = check(self)
        except InputError as error:
            status, note = "absent" if isinstance(error, Absent) else "failed", str(error)
        except Exception as error:  # Whatever the user's code raises is a finding.
            status, note = "failed", f"the env raised {type(error).__name__}: {error}"
        self.findings[name] = Finding(check.__doc__ or name, status, note)

    def _passed(self, name: str) -> bool:
        return self.findings[name].status == "ok"

    def _need(self, *methods: str) -> None:
        if missing := [name for name in methods if not attribute(self.env, name.partition("(")[0])]:
            raise Absent(f"add {', '.join(missing)}")

    def _flat(self, observation: Any) -> Floats:
        return np.concatenate(list(self.space_adapter.flat_observation(observation).values()))

    def _reset(self, seed: int, start: Floats | None = None, goal: Floats | None = None) -> Floats:
        self.reset_wrapper.start, self.reset_wrapper.goal = start, goal
        first = self._flat(self.env.reset(seed=seed)[0])
        require_finite([first], seed, start)
        return first

    def _play(self, steps: int, seed: int = 0) -> list[Step]:
        """The same random actions each time, until the episode ends."""
        played: list[Step] = []
        for action in np.random.default_rng(seed).uniform(
            -1, 1, (steps, self.space_adapter.sizes.action)
        ):
            step = self.env.step(self.space_adapter.env_actions(action))
            # A wrapper that repeats actions adds up the rewards of several steps.
            paid = self.reset_wrapper.paid if self.found.repeats > 1 else step[1]
            played.append((self._flat(step[0]), paid, *step[2:]))
            if step[2] or step[3]:
                break
        return played

    def _rollout(self, first: Floats) -> Floats:
        self.env.unwrapped.np_random = np.random.default_rng(0)
        return np.array([first, *(step[0] for step in self._play(SHORT_ROLLOUT))])

    def interface(self) -> str:
        """Is it a goal env?"""
        try:
            self.space_adapter = SpaceAdapter.of(self.env)
        except InputError as error:
            is_mujoco = hasattr(self.env.unwrapped, "init_qpos")
            hint = "; name the goal's place in qpos with --goal-coordinates or MujocoGoalEnv"
            raise InputError(f"{error}{hint * is_mujoco}") from None
        self.env, self.reset_wrapper = with_reset_wrapper(self.env)
        first = self._reset(0)
        sizes = self.sizes = self.space_adapter.sizes
        require(first.shape == (sizes.inputs,), "the observations do not fit observation_space")
        success_in(self._play(1)[0][4])
        return f"sizes: observation {sizes.observation}, goal {sizes.goal}, action {sizes.action}"

    def time_limit(self) -> str:
        """Is there a time limit?"""
        declared = self._counted_horizon() if self.is_current else horizon_of(self.env)
        self._play_episodes(min(declared or MAX_HORIZON, MAX_HORIZON), RANDOM_STEPS)
        horizon = declared or 0
        is_cut = any(steps[-1][3] and len(steps) < horizon for steps in self.episodes)
        if not declared or (is_cut and self.is_current):
            horizon = self._probed_horizon(min(declared or MAX_HORIZON, MAX_HORIZON)) or horizon
        self._note(horizon=horizon)
        self._note_sizes()
        require(
            0 < horizon <= MAX_HORIZON,
            f"no time limit of up to {MAX_HORIZON:,} steps was found: add gym.wrappers.TimeLimit",
        )
        return f"{horizon} steps"

    def _counted_horizon(self) -> int | None:
        """Wrappers above a `TimeLimit` may take several of its steps at once, or some in reset."""
        self._reset(0)
        before, steps = clocks_of(self.env), 0
        for steps in range(1, 4 * SHORT_ROLLOUT):
            if any(self._play(1, seed=steps)[0][2:4]):
                break
            after = clocks_of(self.env)
            paces = [
                (now - then) / steps for (then, _), (now, _) in zip(before, after, strict=True)
            ]
        if not before or steps == 1 or not all(paces):
            return horizon_of(self.env)
        self._note(repeats=max(paces))
        clocks = zip(before, paces, strict=True)
        return min(math.ceil((limit - used) / pace) for (used, limit), pace in clocks)

    def _play_episodes(self, length: int, total: int) -> None:
        episodes = self.episodes
        while len(episodes) < RESETS and sum(map(len, episodes)) < total:
            self._reset(len(episodes))
            episodes.append(self._play(length, seed=len(episodes)))

    def _probed_horizon(self, most: int) -> int:
        """The length of the longest random episodes, if several were truncated at just that."""
        self._play_episodes(most, 3 * MAX_HORIZON)
        ends = [(len(steps), bool(steps[-1][3])) for steps in self.episodes]
        longest = max(ends)[0]
        return longest if ends.count((longest, True)) >= 3 else 0

    def _note_sizes(self) -> None:
        """How large sound values are. Bounds near float32's greatest value stand for none."""
        steps = [step for episode in self.episodes for step in episode]
        seen = np.nan_to_num([step[0] for step in steps])
        sizes = np.abs(seen).max(axis=1), np.abs(np.nan_to_num([float(s[1]) for s in steps]))
        usual, reward = (max(1.0, float(np.quantile(s, 0.95, method="lower"))) for s in sizes)
        bounds = np.abs(np.hstack([bounds_of(space) for space in spaces_of(self.env).values()]))
        limit = max(BLOW_UP * usual, 2 * bounds[bounds < 1e15].max(initial=0))
        places = seen[sizes[0] < limit, self.sizes.achieved]
        self._note(sound_limit=limit, reward_limit=BLOW_UP * reward, places=places)

    def seeding(self) -> str:
        """Does a seed repeat an episode?"""
        first, again = ([self._reset(1), *(s[0] for s in self._play(SHORT_ROLLOUT))] for _ in "12")
        require(
            _alike(np.array(first), np.array(again)),
            "the same seed gave another episode: call super().reset(seed=seed), and draw all that "
            "is random from self.np_random",
        )
        return "yes"

    def copies(self) -> str:
        """Do two copies leave each other alone?"""
        if self.twin is None or not self.is_current or not self._passed("seeding"):
            return "not checked"
        alone = [self._reset(1), *(step[0] for step in self._play(SHORT_ROLLOUT))]
        beside, is_over = [self._reset(1)], True
        actions = np.random.default_rng(0).uniform(-1, 1, (SHORT_ROLLOUT, self.sizes.action))
        for action in actions[: len(alone) - 1]:
            with _global_streams_kept():  # Sharing those changes the noise, but not the task.
                if is_over:
                    place = self.twin.reset(seed=2)[0]["achieved_goal"]
                    with suppress(Exception):  # Whether set_goal works is another check.
                        attribute(self.twin, "set_goal")(place)
                is_over = any(self.twin.step(self.space_adapter.env_actions(-action))[2:4])
            step = self.env.step(self.space_adapter.env_actions(action))
            beside.append(self._flat(step[0]))
            if any(step[2:4]):
                break
        require(
            _alike(np.array(alone), np.array(beside)),
            "two copies of the env disturb each other: each call must make a new env with a "
            "simulator of its own (in PyBullet, a BulletClient), and share no state",
        )
        return "yes"

    def options(self) -> str:
        """Does reset use the options that it is given?"""
        layer = next((each for each in layers(self.env) if isinstance(each, ResetOptions)), None)
        if layer is None or not self.is_current:
            return "none given"
        options = _Options(layer.options)
        unread, kept = options.unread, weakref.ref(options)
        for seed in range(SHORT_ROLLOUT):
            layer.env.reset(seed=seed, options=options)
        del options  # An env that keeps them may read them later.
        require(
            not unread or kept() is not None,
            f"the env's reset never reads the option {', '.join(sorted(unread))}",
        )
        return "yes"

    def goals(self) -> str:
        """Does the first observation show a new goal?"""
        self._need("set_goal(goal)", "observe()")
        desired = self.sizes.desired
        own = self._reset(1)
        others = self._reset(2)[desired], own[self.sizes.achieved]
        goal = max(others, key=lambda other: np.abs(other - own[desired]).max())
        first = self._reset(1, goal=goal)
        require(
            _alike(first[desired], goal), "observe() must show the goal that set_goal was given"
        )
        after = self._play(1)[0]
        require(
            _alike(after[0][desired], goal) or success_in(after[4]),
            "step must keep the goal that set_goal was given",
        )
        require(
            _alike(self._reset(1, goal=own[desired]), own),
            "observe() must give what reset gave while nothing has changed",
        )
        return "yes"

    def states(self) -> str:
        """Does restoring a state reproduce a rollout?"""
        self._need("get_state()", "set_state(state)", "observe()")
        for seed in range(1, RESETS):
            first, played = (
                self._reset(seed),
                self._play(min(SHORT_ROLLOUT, self.found.horizon // 2)),
            )
            if not played or not (played[-1][2] or played[-1][3]):
                break
        else:
            first, played = self._reset(1), []
        state = np.array(attribute(self.env, "get_state")(), dtype=np.float64)
        require(state.ndim == 1 and state.size, "get_state() must give a flat array of numbers")
        lived = self._rollout(played[-1][0] if played else first)
        goal = lived[0, self.sizes.desired] if self._passed("goals") else None
        restored = self._rollout(self._reset(RESETS, state, goal))
        if goal is None and not _alike(
            restored[0, self.sizes.desired], lived[0, self.sizes.desired]
        ):
            raise Absent("each reset draws another goal, so also add a working set_goal(goal)")
        # The first observation may hold what the last step left behind, such as contact forces.
        steps, achieved = min(len(lived), len(restored)), self.sizes.achieved
        require(
            _alike(restored[0, achieved], lived[0, achieved]),
            "observe() must show the state that set_state was given",
        )
        require(
            _alike(restored[1:steps], lived[1:steps], np.ptp(lived, axis=0).max()),
            "the same actions led elsewhere: get_state() must hold all that step depends on",
        )
        return f"yes, within {np.abs(restored[1:steps] - lived[1:steps]).max():.0e}"

    def rewards(self) -> str:
        """Does the batched reward agree with step?"""
        self._need("compute_reward(achieved_goal, desired_goal, info)")
        self._reset(1)
        steps = self._play(4 * SHORT_ROLLOUT)
        first, steps = steps[0][0], self._for_one_goal(steps)
        if self._passed("goals"):  # Random actions seldom succeed, unless the goal comes to them.
            self._reset(1, goal=first[self.sizes.achieved])
            steps += self._for_one_goal(self._play(SHORT_ROLLOUT))
        seen, paid, *_, infos = map(np.array, zip(*steps, strict=True))
        goals = seen[:, self.sizes.achieved], seen[:, self.sizes.desired]
        batch = attribute(self.env, "compute_reward")(
            *map(self.space_adapter.goal.shaped, goals), infos
        )
        require(np.shape(batch) == paid.shape, "compute_reward must give one reward for each row")
        require(
            _alike(np.array(batch, float), paid.astype(float)),
            "compute_reward must give what step paid",
        )
        try:
            batched_rewards(self.env, self.space_adapter.goal)(*goals)
        except KeyError as error:
            raise Absent(f"compute_reward reads {error} from info, which new goals lack") from None
        return f"on {len(steps)} steps"

    def _for_one_goal(self, steps: list[Step]) -> list[Step]:
        """Where success brings a new goal, that step may show one goal and pay for the other."""
        first, last = (step[0][self.sizes.desired] for step in (steps[0], steps[-1]))
        return [step for step in steps if not (is_new_goal(last, first) and success_in(step[4]))]

    def success(self) -> str:
        """Is it known when a goal counts as reached?"""
        goal = self._reset(1)[self.sizes.desired]
        places = goal[None] if self.found.places is None else np.vstack([goal, self.found.places])
        rules = rules_of(self.source, self.env, goal, places, self._passed("rewards"))
        self._note(rules=rules)
        return f"within about {rules.radius:.2g}"

    @property
    def _rules(self) -> GoalRules:
        if self.found.rules is None:
            raise Absent("not checked")
        return self.found.rules

    def _is_solved(self, inputs: Floats) -> bool:
        achieved, desired = inputs[self.sizes.achieved], inputs[self.sizes.desired]
        return bool(self._rules.judge(achieved, desired).reached)

    def unsolved_starts(self) -> str:
        """Do episodes start unsolved?"""
        solved = sum(self._is_solved(self._reset(seed)) for seed in range(RESETS))
        note = f"{solved} of {RESETS} resets start at their goal"
        require(solved <= RESETS / 2, f"{note}: draw starts and goals further apart")
        return f"{note}; the test leaves those out" if solved else f"all {RESETS} do"

    def solved_state(self) -> str:
        """Is there a solved state to grow a reverse curriculum from?"""
        self._need("solved_state()")
        if not self._passed("states"):
            raise Absent(self.findings["states"].note)
        goal = self._reset(1)[self.sizes.desired]
        state = attribute(self.env, "solved_state")()
        first = self._reset(1, state, goal if self._passed("goals") else None)
        require(self._is_solved(first), "solved_state() must achieve the present goal")
        return "yes"

    def last_step(self) -> str:
        """Which step decides an episode's success?"""
        rules, holds = self._rules, attribute(self.env, "holds_goal")
        if not (self.is_current and self._passed("time_limit")):
            return "the last" if holds else "any"
        ending = self._ending()
        if holds is None and ending == "sets a new goal":
            return "the first at the goal, since the env then sets another"
        if holds is not None and not holds:
            return "any, since holds_goal is false"
        hold = bool(holds) or ending in ("goes on", "tells at the end")
        # The presets of Fetch and Hand are tuned for a cost on each step.
        pays = hold and not attribute(self.env, "tuned_preset")
        self._note(
            rules=replace(rules, hold=hold, pays_while_held=pays),
            reads_last_step=True,
            reports_last_step_only=ending == "tells at the end",
        )
        if hold:
            return "the last: the goal must be held"
        hint = "; if episodes go on past the goal, holds_goal = True makes training faster"
        return "the last" + (", since the goal ends the episode" if ending == "ends" else hint)

    def _ending(self) -> Ending:
        """Random actions seldom succeed, so the goal is put in their way, or the start on it."""
        episodes, rules = list(self.episodes), self._rules
        for steps in 1, SHORT_ROLLOUT, self.found.horizon:
            if self._passed("goals"):
                self._reset(1)
                goal = self._play(steps)[-1][0][self.sizes.achieved]
                self._reset(1, goal=goal)
                episodes.append(self._play(min(steps + 2, self.found.horizon)))
            elif self._passed("solved_state"):
                episodes.append(self._stay_solved(min(steps + 2, self.found.horizon)))
            if (ending := ending_of(episodes, self.sizes, rules)) != "unknown":
                break
        return ending

    def _stay_solved(self, steps: int) -> list[Step]:
        self._reset(1)
        played: list[Step] = []
        solved = np.array(attribute(self.env, "solved_state")())
        rng = np.random.default_rng(0)
        for action in rng.uniform(-1e-3, 1e-3, (steps, self.sizes.action)):
            attribute(self.env, "set_state")(solved.copy())
            step = self.env.step(self.space_adapter.env_actions(action))
            played.append((self._flat(step[0]), *step[1:]))
            if any(step[2:4]):
                break
        return played


PROVED_BY: dict[Capability, str] = {
    "set_goals": "goals",
    "restore_states": "states",
    "solved_state": "solved_state",
}
ESSENTIAL = ("interface", "time_limit", "seeding", "copies", "options", "success")
CHECKS = (
    *ESSENTIAL[:-1],
    "goals",
    "states",
    "rewards",
    "success",
    "unsolved_starts",
    "solved_state",
    "last_step",
)


def _alike(first: Floats, second: Floats, movement: float = 0.0) -> bool:
    limit = 1e-4 + TOLERANCE * movement
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-5, atol=limit)


def run_checks(source: EnvSource, twin: gym.Env | None) -> CheckResult:
    """`twin` is another copy of the env, if there can be one."""
    checker = _Checker(source, source.make(), twin)
    for name in CHECKS:
        check = getattr(_Checker, name)
        if name == "interface" or checker._passed("interface"):
            checker.run(name, check)
        else:
            checker.findings[name] = Finding(check.__doc__, "absent", "not checked")
    return checker.found
