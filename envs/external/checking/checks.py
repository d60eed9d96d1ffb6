"""Whether a user's env does what curricula rely on. Each check plays a few steps of it."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import replace

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import InputError, in_one_line, is_ours, require
from goal_curriculum.core.files.imports import names_code
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.wrappers.reset import (
    Step,
    attribute,
    is_new_goal,
    layers,
    success_in,
)
from goal_curriculum.envs.external.checking.basics import PROBED_STEPS, BasicChecks
from goal_curriculum.envs.external.checking.findings import (
    ESSENTIAL,
    Absent,
    CheckResult,
    Finding,
    Status,
)
from goal_curriculum.envs.external.checking.flags import (
    flag_dropper,
    has_flag,
    keys_in_code,
    misspelt_flag,
    tells_only_at_the_end,
)
from goal_curriculum.envs.external.checking.probing import RESETS, SHORT_ROLLOUT, alike
from goal_curriculum.envs.external.checking.rewards import batched_rewards, rules_of
from goal_curriculum.envs.external.sources import EnvSource
from goal_curriculum.envs.external.success import FREE_STEP

NEARLY_ALL, FEWEST_EPISODES = 0.9, 5
"""A success test says nothing if that share of at least so many random episodes passes it."""


class _Checker(BasicChecks):
    """A method for each of `CHECKS`. Its docstring is the question, and it returns the answer."""

    def run(self, name: str, check: Callable[["_Checker"], str]) -> None:
        status: Status = "ok"
        try:
            note = check(self)
        except InputError as error:
            status, note = "absent" if isinstance(error, Absent) else "failed", str(error)
        except Exception as error:  # Whatever the user's code raises is a finding.
            status, note = "failed", f"the env raised {in_one_line(error)}"
            self._note(traceback=self.found.traceback or _traceback_of(error))
        self.found.findings[name] = Finding(check.__doc__ or name, status, note)

    def _need(self, *methods: str) -> None:
        if missing := [call for call in methods if not _offers(self.env, call)]:
            raise Absent(f"add {', '.join(missing)}")

    def _after(self, name: str) -> None:
        if lack := self.found.lack(name):
            raise Absent(lack)

    def _rollout(self, first: Floats) -> Floats:
        self.env.unwrapped.np_random = np.random.default_rng(0)
        return np.array([first, *(step[0] for step in self._play(SHORT_ROLLOUT))])

    def flag(self) -> str:
        """Does it have a success test?"""
        rule, steps = self.source.success, [step for each in self.episodes for step in each]
        if rule == "none":
            raise Absent("--success none makes it train on its reward")
        if rule == "reward" and _charges_every_step(steps):
            self._note(source=replace(self.source, success=FREE_STEP))
            return "a step that costs nothing, since all others cost the same"
        if rule not in ("", "flag"):
            if doubt := self._doubt_about(rule):
                self._note(notice=f"--success {rule} may be wrong: {doubt}")
            return f"by --success {rule}" + f", but {doubt}" * bool(doubt)
        if self._shows_flag:
            self._note(flag_comes_late=tells_only_at_the_end(self.episodes, self.found.horizon))
            return "its own flag"
        if rule or not self.is_current:
            return "its own flag"
        return self._unseen_flag(steps)

    def _unseen_flag(self, steps: list[Step]) -> str:
        """No random episode showed a flag. It may be rare, dropped, misspelt or not there."""
        written = keys_in_code(layers(self.env))
        near = misspelt_flag(key for step in steps for key in step[4]) or misspelt_flag(written)
        escape = "to train on its reward, set --success none"
        if has_flag(written):
            self._reset(0)
            if dropper := flag_dropper(self.env, lambda: self._play(len(self.episodes[0]))):
                instead = f", and has `{near}`" * bool(near)
                raise InputError(
                    f"the wrapper {dropper} drops the success flag from the info{instead}: pass "
                    f"it on as `is_success`; or, {escape}"
                )
            unseen = "a flag that the env's code sets, though no random episode showed it"
            self._note(notice=f"Success is {unseen}; {escape}")
            return unseen
        if not near:
            self._note(notice="It trains on the env's reward; for a success test, set --success")
            raise Absent("it has only a reward: put `is_success` in its info, or set --success")
        rename = f"if `{near}` is meant as the success flag, rename it to `is_success`"
        require(
            any(step[1] for step in steps),
            f"the env shows no flag, and pays random episodes nothing: {rename}; or, {escape}",
        )
        self._note(notice=f"It trains on the env's reward; {rename}")
        raise Absent(f"it has only a reward: {rename}")

    def _doubt_about(self, rule: str) -> str:
        """What random episodes show against a rule. In many envs a fall terminates too."""
        if rule == "terminated" and any(steps[-1][2] for steps in self.episodes):
            self._play_episodes(min(self.found.horizon, PROBED_STEPS), PROBED_STEPS)
        count = len(self.episodes)
        passed = sum(any(success_in(step[4]) for step in steps) for steps in self.episodes)
        is_easy = passed >= max(NEARLY_ALL * count, 2)
        if rule != "terminated":
            is_easy = is_easy and count >= FEWEST_EPISODES and not attribute(self.env, "holds_goal")
            return f"{passed} of {count} random episodes pass it; is it strict enough?" * is_easy
        remedy = (
            "if failures terminate too, use --success reward (where only success pays), "
            "--success file.py:function, or --success none to train on the env's reward"
        )
        often = f"{passed} of {count} random episodes terminate"
        require(
            not is_easy or count < FEWEST_EPISODES,
            f"{often}, so --success terminated would pass any policy; {remedy}",
        )
        if is_easy:
            return f"{often}; {remedy}"
        return f"some terminations are paid like failures; {remedy}" * _pays_failures(self.episodes)

    def _has_goals(self) -> None:
        if not self.sizes.goal:
            hint = ", or name the goal's place in qpos with --goal-coordinates"
            hint *= hasattr(self.env.unwrapped, "init_qpos")
            raise Absent(
                f"it has no goals: observe a dict with achieved_goal and desired_goal{hint}"
            )
        self._after("flag")
        if names_code(self.source.success):
            raise Absent("a --success function cannot judge other goals than the env's own")

    def goals(self) -> str:
        """Does the first observation show a new goal?"""
        self._has_goals()
        self._need("set_goal(goal)", "observe()")
        desired = self.sizes.desired
        own = self._reset(1)
        others = self._reset(2)[desired], own[self.sizes.achieved]
        goal = max(others, key=lambda other: np.abs(other - own[desired]).max())
        first = self._reset(1, goal=goal)
        require(alike(first[desired], goal), "observe() must show the goal that set_goal was given")
        after = self._play(1)[0]
        require(
            alike(after[0][desired], goal) or success_in(after[4]),
            "step must keep the goal that set_goal was given",
        )
        require(
            alike(self._reset(1, goal=own[desired]), own),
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
        if goal is None and not alike(restored[0, self.shown_goal], lived[0, self.shown_goal]):
            raise Absent("each reset draws another goal, so also add a working set_goal(goal)")
        # The first observation may hold what the last step left behind, such as contact forces.
        movement = np.ptp(lived[:, self.space_adapter.observed.pixels :], axis=0).max(initial=0)
        steps, achieved = min(len(lived), len(restored)), self.sizes.achieved
        require(
            alike(restored[0, achieved], lived[0, achieved]),
            "observe() must show the state that set_state was given",
        )
        require(
            alike(restored[1:steps], lived[1:steps], movement),
            "the same actions led elsewhere: get_state() must hold all that step depends on",
        )
        return f"yes, within {np.abs(restored[1:steps] - lived[1:steps]).max():.0e}"

    def rewards(self) -> str:
        """Does the batched reward agree with step?"""
        self._has_goals()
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
            alike(np.array(batch, float), paid.astype(float)),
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

    def goal_vector(self) -> str:
        """Is it known when a goal counts as reached?"""
        if self.found.findings["flag"].status == "failed":
            raise Absent(self.found.lack("flag"))  # Without rules, no run can begin.
        try:
            self._has_goals()
            goal, seen = self._reset(1)[self.sizes.desired], self.found.places
            places = goal[None] if seen is None else np.vstack([goal, seen])
            rules = rules_of(self.source, self.env, goal, places, self._passed("rewards"))
        except Absent as error:
            require(not self.source.goal_radius, f"--goal-radius has no effect: {error}")
            # Whoever wrote `set_goal` wants the goals used, and would not notice if they were not.
            require(self.is_current and not self._passed("goals"), str(error))
            if self.sizes.goal and not (self.found.notice or self.source.success):
                self._note(notice=f"The env's goals count as mere observations, since {error}")
            self._do_without_goals()
            raise
        self._note(rules=rules)
        return f"within about {rules.radius:.2g}"

    def _do_without_goals(self) -> None:
        """Any that it has become part of the observation, in the same columns."""
        self._use(replace(self.space_adapter, uses_goals=False))
        self._note(rules=GoalRules(1.0, pays_own_reward=not self._passed("flag")))
        self._note_sizes()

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
        if not self.sizes.goal:
            return "not checked"
        solved = sum(self._is_solved(self._reset(seed)) for seed in range(RESETS))
        note = f"{solved} of {RESETS} resets start at their goal"
        require(solved <= RESETS / 2, f"{note}: draw starts and goals further apart")
        return f"{note}; the test leaves those out" if solved else f"all {RESETS} do"

    def solved_state(self) -> str:
        """Is there a solved state to grow a reverse curriculum from?"""
        self._after("flag")
        self._need("solved_state()")
        self._after("states")
        goal = self._reset(1)[self.sizes.desired]
        state = attribute(self.env, "solved_state")()
        first = self._reset(1, state, goal if self._passed("goals") else None)
        if not self.sizes.goal:
            return "yes, by its own word"
        require(self._is_solved(first), "solved_state() must achieve the present goal")
        return "yes"

    def last_step(self) -> str:
        """Which step decides an episode's success?"""
        rules, holds = self._rules, attribute(self.env, "holds_goal")
        self._after("flag")
        if self.source.success not in ("", "flag") and not holds:
            self._note(rules=replace(rules, hold=False))
            return "any"
        if not (self.is_current and self._passed("time_limit")):
            return "the last" if holds else "any"
        if holds is not None and not holds:
            return "any, since holds_goal is false"
        ending = self._ending(rules)
        if holds is None and ending == "sets a new goal":
            return "the first at the goal, since the env then sets another"
        hold = bool(holds) or ending in ("goes on", "tells at the end")
        pays = hold and not attribute(self.env, "charges_steps")
        self._note(
            rules=replace(rules, hold=hold, pays_while_held=pays),
            reads_last_step=True,
            reports_last_step_only=ending == "tells at the end",
        )
        if hold:
            return "the last: the goal must be held"
        hint = "; if episodes go on past the goal, holds_goal = True makes training faster"
        return "the last" + (", since the goal ends the episode" if ending == "ends" else hint)


CHECKS = (
    *ESSENTIAL,
    "flag",
    "goals",
    "rewards",
    "goal_vector",
    "states",
    "unsolved_starts",
    "solved_state",
    "last_step",
)


def _traceback_of(error: Exception) -> str:
    """From the first frame that is not ours."""
    start = error.__traceback__
    while start and start.tb_next and is_ours(start.tb_frame):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start)).rstrip()


def _offers(env: gym.Env, call: str) -> bool:
    """Whether it can be called so. A `MujocoEnv` has a `set_state`, but one of (qpos, qvel)."""
    name, _, arguments = call.removesuffix(")").partition("(")
    try:
        inspect.signature(attribute(env, name)).bind(*arguments.split())
    except TypeError:
        return False
    except ValueError:  # Compiled methods may have no signature.
        pass
    return True


def _charges_every_step(steps: list[Step]) -> bool:
    """As envs do that pay −1 until they are solved."""
    paid = np.array([float(step[1]) for step in steps if not step[2]] or [0.0])
    return bool(paid.min() < 0 and np.mean(paid == paid.min()) > 0.9)


def _pays_failures(episodes: list[list[Step]]) -> bool:
    """Whether some terminations are rewarded and others not, or one pays less than any step."""
    steps = [step for each in episodes for step in each]
    last, others = ([float(s[1]) for s in steps if bool(s[2]) is ends] for ends in (True, False))
    if not last:
        return False
    return min(last) <= 0 < max(last) or min(last) < min([0.0, *others])


def run_checks(source: EnvSource, second: gym.Env | None) -> CheckResult:
    """`second` is another copy of the env, if there can be one."""
    checker = _Checker(source, second)
    for name in CHECKS:
        check = getattr(_Checker, name)
        if name == "interface" or checker._passed("interface"):
            checker.run(name, check)
        else:
            checker.found.findings[name] = Finding(check.__doc__, "absent", "not checked")
    return checker.found
