"""Whether a user's env does what curricula rely on. Each check plays a few steps of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.codec import Codec
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.layers import Step, attribute, horizon_of, success_in, with_placer
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.envs.env_rewards import batched_rewards, rules_of

MAX_HORIZON = 10_000
SHORT_ROLLOUT = 5
RESETS = 30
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
class Examination:
    findings: dict[str, Finding]
    horizon: int
    rules: GoalRules | None

    def lack(self, name: str) -> str:
        """What to mend for that check to pass; empty if it does."""
        return "" if self.findings[name].status == "ok" else self.findings[name].note

    @property
    def obstacle(self) -> str:
        """What keeps every generator from this env, if anything."""
        return next((note for name in ESSENTIAL if (note := self.lack(name))), "")


class _Examiner:
    def __init__(self, env: gym.Env, radius: float | None) -> None:
        self.env, self.radius = env, radius
        self.findings: dict[str, Finding] = {}
        self.horizon = 0
        self.rules: GoalRules | None = None

    def run(self, name: str, check: Callable[["_Examiner"], str]) -> None:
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
        return np.concatenate(list(self.codec.flat_observation(observation).values()))

    def _reset(self, seed: int, start: Floats | None = None, goal: Floats | None = None) -> Floats:
        self.placer.start, self.placer.goal = start, goal
        return self._flat(self.env.reset(seed=seed)[0])

    def _play(self, steps: int, seed: int = 0) -> list[Step]:
        """The same random actions each time, until the episode ends."""
        played: list[Step] = []
        for action in np.random.default_rng(seed).uniform(-1, 1, (steps, self.codec.sizes.action)):
            step = self.env.step(self.codec.env_actions(action))
            played.append((self._flat(step[0]), *step[1:]))
            if step[2] or step[3]:
                break
        return played

    def _rollout(self, first: Floats) -> Floats:
        self.env.unwrapped.np_random = np.random.default_rng(0)
        return np.array([first, *(step[0] for step in self._play(SHORT_ROLLOUT))])

    def interface(self) -> str:
        """Is it a goal env?"""
        try:
            self.codec = Codec.of(self.env)
        except InputError as error:
            is_mujoco = hasattr(self.env.unwrapped, "init_qpos")
            hint = "; name the goal's place in qpos with --goal-coordinates or MujocoGoalEnv"
            raise InputError(f"{error}{hint * is_mujoco}") from None
        self.env, self.placer = with_placer(self.env)
        first = self._reset(0)
        sizes = self.sizes = self.codec.sizes
        require(first.shape == (sizes.inputs,), "the observations do not fit observation_space")
        success_in(self._play(1)[0][4])
        return f"sizes: observation {sizes.observation}, goal {sizes.goal}, action {sizes.action}"

    def time_limit(self) -> str:
        """Is there a time limit?"""
        self.horizon = horizon_of(self.env) or self._probed_horizon()
        require(
            0 < self.horizon <= MAX_HORIZON,
            f"no time limit of up to {MAX_HORIZON:,} steps was found: add gym.wrappers.TimeLimit",
        )
        return f"{self.horizon} steps"

    def _probed_horizon(self) -> int:
        """The length of the longest random episodes, if several were truncated at just that."""
        episodes: list[tuple[int, bool]] = []
        while len(episodes) < RESETS and sum(steps for steps, _ in episodes) < 3 * MAX_HORIZON:
            self._reset(len(episodes))
            played = self._play(MAX_HORIZON, seed=len(episodes))
            episodes.append((len(played), bool(played[-1][3])))
        longest = max(episodes)[0]
        return longest if episodes.count((longest, True)) >= 3 else 0

    def seeding(self) -> str:
        """Does a seed repeat an episode?"""
        first, again = ([self._reset(1), *(s[0] for s in self._play(SHORT_ROLLOUT))] for _ in "12")
        require(
            _alike(np.array(first), np.array(again)),
            "the same seed gave another episode: call super().reset(seed=seed), and draw all that "
            "is random from self.np_random",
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
            first, played = self._reset(seed), self._play(min(SHORT_ROLLOUT, self.horizon // 2))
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
        if self._passed("goals"):  # Random actions seldom succeed, unless the goal comes to them.
            self._reset(1, goal=steps[0][0][self.sizes.achieved])
            steps += self._play(SHORT_ROLLOUT)
        seen, paid, *_, infos = map(np.array, zip(*steps, strict=True))
        goals = seen[:, self.sizes.achieved], seen[:, self.sizes.desired]
        batch = attribute(self.env, "compute_reward")(*map(self.codec.goal.shaped, goals), infos)
        require(np.shape(batch) == paid.shape, "compute_reward must give one reward for each row")
        require(
            _alike(np.array(batch, float), paid.astype(float)),
            "compute_reward must give what step paid",
        )
        try:
            batched_rewards(self.env, self.codec.goal)(*goals)
        except KeyError as error:
            raise Absent(f"compute_reward reads {error} from info, which new goals lack") from None
        return f"on {len(steps)} steps"

    def success(self) -> str:
        """Is it known when a goal counts as reached?"""
        goal = self._reset(1)[self.sizes.desired]
        self.rules = rules_of(self.env, self.codec.goal, goal, self.radius, self._passed("rewards"))
        return f"within about {self.rules.radius:.2g}" + ", at the last step" * self.rules.hold

    def _is_solved(self, inputs: Floats) -> bool:
        if self.rules is None:
            raise Absent("not checked")
        return bool(
            self.rules.judge(inputs[self.sizes.achieved], inputs[self.sizes.desired]).reached
        )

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


ESSENTIAL = ("interface", "time_limit", "seeding", "success")
CHECKS = (
    *ESSENTIAL[:3],
    "goals",
    "states",
    "rewards",
    "success",
    "unsolved_starts",
    "solved_state",
)


def _alike(first: Floats, second: Floats, movement: float = 0.0) -> bool:
    limit = 1e-4 + TOLERANCE * movement
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-5, atol=limit)


def examine(env: gym.Env, goal_radius: float | None = None) -> Examination:
    examiner = _Examiner(env, goal_radius)
    for name in CHECKS:
        check = getattr(_Examiner, name)
        if name == "interface" or examiner._passed("interface"):
            examiner.run(name, check)
        else:
            examiner.findings[name] = Finding(check.__doc__, "absent", "not checked")
    return Examination(examiner.findings, examiner.horizon, examiner.rules)
