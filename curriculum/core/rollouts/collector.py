"""`GoalStartExploration` for a batch of simulators: how the built-in tasks train."""

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.learning import Explorer, Policy, Transitions, policy_inputs
from goal_curriculum.core.protocols import TaskSpace, rules_for
from goal_curriculum.core.rollouts.dynamics import Dynamics
from goal_curriculum.core.rollouts.trajectories import Recorder, Trajectories
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.tasks import Episodes, Running

REVIEW_EVERY = 8


class BatchedGoalStartExploration:
    """Runs episodes side by side, each on a task from the generator.

    Episodes carry on from one `collect` to the next, so long ones are not lost at a batch's end.
    """

    _EPISODE_STATE = ("_ids", "_starts", "_goals", "_inputs", "_clock", "_returns", "_success")

    def __init__(
        self,
        space: TaskSpace,
        generator: StateGenerator,
        simulations: int,
        reward: RewardSettings | None = None,
    ) -> None:
        self.generator = generator
        self.rules = rules_for(space, reward)
        self.horizon = space.horizon
        self.simulators = Dynamics.of(space).simulators(simulations)
        self._nominal = space.nominal_task()
        self._achieved_columns = space.sizes.achieved
        self._ids = np.zeros(simulations, dtype=np.int64)
        self._starts = np.zeros((simulations, self._nominal.starts.shape[1]))
        self._goals = np.zeros((simulations, space.sizes.goal))
        self._inputs: Floats = np.zeros((simulations, space.sizes.inputs), dtype=np.float32)
        self._clock = np.zeros(simulations, dtype=np.int64)  # Zero while waiting for a task.
        self._returns = np.zeros(simulations)
        self._success = np.zeros(simulations, dtype=bool)
        self._recorder = (
            Recorder(space, generator.watches, simulations) if generator.watches else None
        )

    def collect(
        self, policy: Policy, rng: np.random.Generator, length: int, most_tasks: float = np.inf
    ) -> tuple[Transitions, Episodes]:
        """Take `length` steps in every simulation, and tell the generator of finished episodes.

        It stops short before a step that would need more than `most_tasks` new tasks in all.
        """
        steps, finished, paths = [], [Episodes.none()], []
        explorer = policy if isinstance(policy, Explorer) else None
        for steps_left in reversed(range(length)):
            waiting = np.flatnonzero(self._clock == 0)
            if (most_tasks := most_tasks - len(waiting)) < 0:
                break
            self._begin_episodes(waiting)
            if explorer:
                explorer.begin(waiting)
            actions = policy.act(self._inputs, rng)
            step = self._step(actions, explorer.hidden_state if explorer else actions[:, :0])
            if self.generator.reviews and steps_left % REVIEW_EVERY == 0:
                self._review(step)
            steps.append(step)
            ended = np.flatnonzero(step.terminated | step.truncated)
            if len(ended):
                if self._recorder:
                    sound_steps = self._clock[ended] - step.diverged[ended]
                    paths.append(self._recorder.finished(ended, sound_steps))
                finished.append(self._end_episodes(ended))
        episodes = Episodes.join(finished)
        self.generator.update(episodes)
        if paths:
            self.generator.watch(episodes, Trajectories.join(paths))
        return Transitions(*map(np.stack, zip(*steps, strict=True))), episodes

    @property
    def running_ids(self) -> Ints:
        return self._ids[self._clock > 0]

    def _begin_episodes(self, rows: Ints) -> None:
        if len(rows) == 0:
            return
        tasks = self.generator.propose(len(rows)).completed_by(self._nominal)
        self._ids[rows], self._starts[rows], self._goals[rows] = tasks.columns().values()
        self.simulators.reset(self._starts[rows], self._goals[rows], rows)
        self._inputs[rows] = policy_inputs(*self.simulators.observe(rows), self._goals[rows])
        self._record(rows)

    def _record(self, rows: Ints) -> None:
        if self._recorder:
            self._recorder.note(rows, self._clock[rows], self._inputs[rows], self.simulators)

    def _step(self, actions: Floats, memories: Floats) -> Transitions:
        """One step of every simulation, without the time axis."""
        inputs, clock = self._inputs, self._clock
        inner_reward, failed, diverged = effects = self.simulators.step(actions)
        observation, achieved = self.simulators.observe()
        next_inputs = policy_inputs(observation, achieved, self._goals)
        rewards, terminated, reached, _ = self.rules.judge(
            achieved, self._goals, inner_reward, failed, effects.reached
        )
        if effects.touching is not None:
            rewards += self.rules.settings.goal_weight * effects.touching
        if diverged.any():
            next_inputs[diverged] = inputs[diverged]
            rewards[diverged], terminated[diverged], reached[diverged] = 0.0, False, False
        self._inputs, self._clock = next_inputs.copy(), clock + 1
        self._returns += rewards
        self._success = reached if self.rules.hold else self._success | reached
        if self._recorder:
            self._record(np.flatnonzero(~diverged))
        truncated = ((self._clock >= self.horizon) | diverged) & ~terminated
        return Transitions(
            inputs,
            actions,
            rewards,
            next_inputs,
            terminated,
            truncated,
            diverged,
            clock,
            inner_reward,
            failed,
            memories,
        )

    def _review(self, step: Transitions) -> None:
        rows = np.flatnonzero(~(step.terminated | step.truncated))
        if len(rows):
            running = Running(self._ids[rows], self._clock[rows], self.simulators.get_state(rows))
            # Where the goal ends nothing, to stay put may be just right.
            step.truncated[rows] = self.generator.review(running) & self.rules.ends_at_goal

    def _end_episodes(self, rows: Ints) -> Episodes:
        episodes = Episodes(
            self._ids[rows],
            self._starts[rows],
            self._goals[rows],
            self._success[rows],
            self._clock[rows],
            self._returns[rows],
            self._inputs[rows, self._achieved_columns].astype(float),
        )
        self._success[rows], self._clock[rows], self._returns[rows] = False, 0, 0.0
        return episodes

    def snapshot(self) -> Snapshot:
        episodes = {name.lstrip("_"): getattr(self, name).copy() for name in self._EPISODE_STATE}
        recorded = {"recorder": self._recorder.snapshot()} if self._recorder else {}
        return episodes | recorded | {"simulators": self.simulators.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        for name in self._EPISODE_STATE:
            getattr(self, name)[:] = snapshot[name.lstrip("_")]
        self.simulators.restore(snapshot["simulators"])
        if self._recorder:
            self._recorder.restore(snapshot["recorder"])
