"""Training episodes in a batch of simulators, in this process or on a rollout worker."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.learning import Policy, Transitions, actor_for, policy_inputs
from goal_curriculum.core.protocols import TaskSpace, rules_for
from goal_curriculum.core.rollouts.dynamics import Dynamics
from goal_curriculum.core.rollouts.task_server import credit
from goal_curriculum.core.rollouts.trajectories import Detail, Recorder, Trajectories
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Episodes, Running, Tasks

REVIEW_EVERY = 8
ON_WORKERS = "dealt"
"""The only key in a snapshot of rollout workers, whose simulations are not saved."""

Review = Callable[[Running], tuple[Bools, Floats]]
"""Which of the episodes to truncate, and for those the steps to go, if they are known; else NaN."""


def reviewed(generator: StateGenerator, running: Running) -> tuple[Bools, Floats]:
    """A generator's `Review`."""
    ends, steps = np.asarray(generator.review(running), dtype=bool), np.full(len(running), np.nan)
    if ends.any():
        steps[ends] = generator.steps_to_go(running[ends])
    return ends, steps


class Collected(NamedTuple):
    """The result of `Collector.play`: a batch of steps, and the episodes that ended in it."""

    batch: Transitions
    finished: list[Episodes]
    trajectories: list[Trajectories]
    """Of the finished episodes, if they are watched."""


class Collector(Stateful):
    """Runs episodes side by side, on tasks from any source.

    Episodes carry on from one `play` to the next, so long ones are not lost at a batch's end.
    """

    state_fields = (
        "_ids _starts _goals _inputs clock=_episode_step _returns _success _recorder simulators"
    )

    def __init__(
        self,
        space: TaskSpace,
        simulations: int,
        reward: RewardSettings | None,
        watches: Detail | None,
    ) -> None:
        self.rules = rules_for(space, reward)
        self.horizon = space.horizon
        self.simulators = Dynamics.of(space).simulators(simulations)
        self._nominal = space.nominal_task()
        self._achieved_columns = space.sizes.achieved
        self._ids = np.zeros(simulations, dtype=np.int64)
        self._starts = np.zeros((simulations, self._nominal.starts.shape[1]))
        self._goals = np.zeros((simulations, space.sizes.goal))
        self._inputs: Floats = np.zeros((simulations, space.sizes.inputs), dtype=np.float32)
        self._episode_step = np.zeros(simulations, dtype=np.int64)
        """Zero while waiting for a task."""
        self._returns = np.zeros(simulations)
        self._success, self._at_goal = np.zeros((2, simulations), dtype=bool)
        self._recorder = Recorder(space, watches, simulations) if watches else None
        self.on_starts: Callable[[Floats], None] = lambda starts: None
        """Hears of the states that episodes begin in, since restoring them may count as steps."""

    def play(
        self,
        policy: Policy,
        rng: np.random.Generator,
        length: int,
        next_tasks: Callable[[int], Tasks | None],
        review: Review | None,
    ) -> Collected:
        """Take `length` steps in every simulation, or fewer if `next_tasks` has too few to give.

        Every few steps, `review` says which of the running episodes to truncate.
        """
        steps, finished, trajectories = [], [], []
        actor = actor_for(policy, len(self._ids))
        for steps_left in reversed(range(length)):
            if len(waiting := np.flatnonzero(self._episode_step == 0)):
                if (tasks := next_tasks(len(waiting))) is None:
                    break
                self._begin_episodes(waiting, tasks.completed_by(self._nominal))
            actor.begin(waiting)
            actions = actor.act(self._inputs, rng)
            step = self._step(actions, actor.hidden_state)
            if review and steps_left % REVIEW_EVERY == 0:
                self._review(step, review)
            steps.append(step)
            if len(ended := np.flatnonzero(step.terminated | step.truncated)):
                if self._recorder:
                    sound_steps = self._episode_step[ended] - step.diverged[ended]
                    trajectories.append(self._recorder.finished(ended, sound_steps))
                finished.append(self._end_episodes(ended))
        batch = Transitions(*map(np.stack, zip(*steps, strict=True)))
        return Collected(batch, finished, trajectories)

    @property
    def running_ids(self) -> Ints:
        """The task ids of the episodes that have taken a step and have not ended."""
        return self._ids[self._episode_step > 0]

    def _begin_episodes(self, rows: Ints, tasks: Tasks) -> None:
        self._ids[rows], self._starts[rows], self._goals[rows] = tasks.columns().values()
        self.simulators.reset(self._starts[rows], self._goals[rows], rows)
        self.on_starts(tasks.starts)
        self._inputs[rows] = policy_inputs(*self.simulators.observe(rows), self._goals[rows])
        self._record(rows)

    def _record(self, rows: Ints) -> None:
        if self._recorder:
            self._recorder.note(rows, self._episode_step[rows], self._inputs[rows], self.simulators)

    def _step(self, actions: Floats, memories: Floats) -> Transitions:
        """One step of every simulation, without the time axis."""
        inputs, episode_step = self._inputs, self._episode_step
        inner_reward, failed, diverged = effects = self.simulators.step(actions)
        observation, achieved = self.simulators.observe()
        next_inputs = policy_inputs(observation, achieved, self._goals)
        rewards, terminated, reached, _ = self.rules.judge(
            achieved, self._goals, inner_reward, failed, effects.reached
        )
        self._at_goal = reached
        if effects.touching is not None:
            rewards += self.rules.settings.goal_weight * effects.touching
            self._at_goal = reached | effects.touching
        if diverged.any():
            next_inputs[diverged] = inputs[diverged]
            rewards[diverged], terminated[diverged], reached[diverged] = 0.0, False, False
        self._inputs, self._episode_step = next_inputs.copy(), episode_step + 1
        self._returns += rewards
        self._success = reached if self.rules.hold else self._success | reached
        if self._recorder:
            self._record(np.flatnonzero(~diverged))
        truncated = ((self._episode_step >= self.horizon) | diverged) & ~terminated
        if effects.truncated is not None:
            truncated |= effects.truncated & ~terminated
        return Transitions(
            inputs,
            actions,
            rewards,
            next_inputs,
            terminated,
            truncated,
            diverged,
            episode_step,
            inner_reward,
            failed,
            memories,
            np.full(len(rewards), np.nan),
        )

    def _review(self, step: Transitions, review: Review) -> None:
        rows = np.flatnonzero(~(step.terminated | step.truncated))
        if len(rows):
            states, outcomes = self.simulators.get_state(rows), (self._at_goal, self._success)
            running = Running(
                self._ids[rows], self._episode_step[rows], states, *(x[rows] for x in outcomes)
            )
            step.truncated[rows], step.steps_to_go[rows] = review(running)

    def _end_episodes(self, rows: Ints) -> Episodes:
        episodes = Episodes(
            self._ids[rows],
            self._starts[rows],
            self._goals[rows],
            self._success[rows],
            self._episode_step[rows],
            self._returns[rows],
            self._inputs[rows, self._achieved_columns].astype(float),
        )
        self._success[rows], self._episode_step[rows], self._returns[rows] = False, 0, 0.0
        return episodes


class BatchedGoalStartExploration(Collector):
    """`GoalStartExploration` for many simulations at once: what `curriculum run` trains through.

    Args:
        space: The environment: one from `make_world`, or any object with the members of
            `TaskSpace`.
        generator: Chooses each episode's task, and hears how it went.
        simulations: The number of parallel envs.
        reward: The reward and the end of an episode. By default, reaching the goal pays 1 and
            ends it.
    """

    def __init__(
        self,
        space: TaskSpace,
        generator: StateGenerator,
        simulations: int,
        reward: RewardSettings | None = None,
    ) -> None:
        super().__init__(space, simulations, reward, generator.watches)
        self.generator = generator

    def collect(
        self, policy: Policy, rng: np.random.Generator, length: int
    ) -> tuple[Transitions, Episodes]:
        """Take `length` steps in every simulation, and tell the generator of finished episodes."""
        generator = self.generator
        may_cut = self.rules.ends_at_goal or generator.cuts_held_episodes

        def review(running: Running) -> tuple[Bools, Floats]:
            ends, steps = reviewed(generator, running)
            return ends & may_cut, np.where(may_cut, steps, np.nan)

        batch, finished, trajectories = self.play(
            policy, rng, length, generator.propose, review if generator.reviews else None
        )
        return batch, credit(generator, finished, trajectories)

    def restore(self, snapshot: Snapshot) -> None:
        """Restore the generator first: it takes back the tasks that rollout workers held."""
        if ON_WORKERS in snapshot:
            self.generator.withdraw(outstanding_ids(snapshot))
        else:
            super().restore(snapshot)


def outstanding_ids(snapshot: Snapshot) -> Ints:
    """The tasks without an outcome yet, in a snapshot of a collector or of rollout workers."""
    if ON_WORKERS in snapshot:
        return snapshot[ON_WORKERS]
    return snapshot["ids"][snapshot["clock"] > 0]
