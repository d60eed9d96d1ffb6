"""Asymmetric self-play (Sukhbaatar et al. 2017): Alice sets tasks by doing them, and Bob learns.

For starts Alice leaves the goal, and where she stops is Bob's start. For goals she leaves the
start, and where she stops is his goal. She gains by finding what takes him long and her little
time, which is the easiest task that he cannot yet do.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Labelled
from goal_curriculum.core.learning import Learner, Transitions, policy_inputs
from goal_curriculum.core.protocols import Sizes, TaskSpace, rules_for
from goal_curriculum.core.rollouts.rollout import Step
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import bounded
from goal_curriculum.core.tasks import Episodes, Part, Tasks
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings, place_of

MIN_BOB_STEPS = 5
MAX_ALICE_BATCH = 5_000_000


@dataclass(frozen=True, kw_only=True)
class SelfPlaySettings(RoundSettings):
    """A second policy, Alice, learns to set starts or goals. Her steps and Bob's trials count."""

    round_steps: int = 50_000
    new_tasks: int = bounded(200, 1, 10_000)
    """Tasks drawn each round from the ends of Alice's episodes."""
    replayed_tasks: int = bounded(100, 0, 10_000)
    """Earlier good tasks that join them."""
    alice_updates: int = bounded(1, 1, 100)
    """Her TRPO updates per round."""
    alice_episodes: int = bounded(64, 2, 4096)
    """Her episodes per update."""
    alice_discount: float = bounded(0.995, 0, 1)
    """Her γ."""
    alice_max_kl: float = bounded(0.01, 1e-8, 10)
    """How far one update may move her policy."""
    alice_mean_penalty: float = bounded(0.3, 0, 1)
    """A cost on her squared mean action. It keeps her tasks varied."""
    alice_baseline: Literal["mlp", "linear", "constant"] = "linear"
    """Her value estimate."""
    stop_threshold: float = bounded(0.99, -0.9999, 0.9999)
    """She stops when the tanh of her extra action exceeds this. At first that takes about 14
    steps at 0.9, 55 at 0.97 and 246 at 0.99."""
    shared_horizons: int = bounded(2, 1, 100)
    """The time that she and Bob have together, in horizons."""
    reward_scale: float = bounded(0.1, 1e-8, 10)
    """Scales her reward."""
    alice_bonus: float = bounded(0.0, 0, 10_000)
    """Steps added to Bob's time in her reward."""
    alice_factor: float = bounded(0.1, 0, 10_000)
    """What each of her own steps costs her, against one of Bob's."""
    keep_velocity: bool = False
    """Starts keep the velocity that she had, instead of being at rest."""


def alice_sizes(bob: Sizes) -> Sizes:
    """She sees what Bob sees, and has one more action, with which she stops."""
    return bob._replace(action=bob.action + 1)


def alice_rewards(
    alice_steps: Ints, bob_steps: Ints, scale: float, bonus: float, factor: float
) -> Floats:
    """R = scale · max(0, bonus + t_Bob − factor · t_Alice), paid on her last step."""
    return scale * np.maximum(0.0, bonus + bob_steps - factor * alice_steps)


class AlicesTurn(NamedTuple):
    """The episodes in which Alice sets Bob's tasks in self-play (Sukhbaatar et al. 2017)."""

    batch: Transitions
    """Without rewards. The steps after an episode's end are marked as ones to leave out."""
    lengths: Ints
    ends: Floats
    """The states in which she stopped."""
    sound: Bools
    """She stopped or ran out of time, and neither fell nor strayed."""


class SelfPlayGenerator(RoundGenerator):
    """Asymmetric self-play (Sukhbaatar et al. 2017): a second policy, Alice, sets the tasks.

    She is rewarded for tasks that take Bob, the policy in training, longer than they took her.

    Args:
        sandbox: Runs her episodes and Bob's trials. Bob is its policy.
        alice: A learner whose policy has `alice_sizes`.
        part: What she chooses: "starts" or "goals".
        settings: By default `SelfPlaySettings()`.
        seed: Of its random stream.
    """

    settings: SelfPlaySettings
    diagnostics = ("alice_time", "bob_time", "alice_reward")
    state_fields = "alice handed=_offered"

    def __init__(
        self,
        sandbox: Sandbox[TaskSpace],
        alice: Learner,
        part: Part,
        settings: SelfPlaySettings | None = None,
        seed: Seed = None,
    ) -> None:
        self.sandbox, self.space, self.alice, self.part = sandbox, sandbox.space, alice, part
        settings = settings or SelfPlaySettings()
        self._root = self.space.solved_task() if part == "starts" else self.space.nominal_task()
        place = place_of(self.space, part)
        super().__init__(settings, settings.replayed_tasks, self._root, place, sandbox, seed)
        self._shared_steps = settings.shared_horizons * self.space.horizon
        require(
            settings.alice_episodes * self._shared_steps <= MAX_ALICE_BATCH,
            f"alice_episodes × shared_horizons × the horizon is over {MAX_ALICE_BATCH:,} steps",
        )
        self._offered = Tasks.none()
        sandbox.charge("alice", 0)  # So that the first row of progress has the column.

    def _most_steps_for_new_tasks(self) -> int:
        return self.settings.alice_episodes * (self._shared_steps + MIN_BOB_STEPS)

    def _new_tasks(self, labelled: Labelled | None) -> Tasks:
        earlier = [self._offered] if self._pieces else []
        self._offered = Tasks.join([*earlier, self._play(self.settings.alice_episodes)])
        return self._offered[self.rng.permutation(len(self._offered))[: self.settings.new_tasks]]

    def _wants_more(self) -> bool:
        return self._pieces < self.settings.alice_updates

    def start_within(self, steps: int) -> None:
        affordable = steps // (self._shared_steps + MIN_BOB_STEPS)
        if count := min(affordable, self.settings.alice_episodes):
            self._serve(self._play(count))

    def _play(self, count: int) -> Tasks:
        """Alice's episodes, Bob's trial of each, and her update. Returns the tasks that she set."""
        settings, turn = self.settings, self._alices_turn(count)
        rows = np.flatnonzero(turn.sound)
        tasks = Tasks.none()
        if len(rows):
            tasks, alice_steps = self._tasks_at(turn.ends[rows]), turn.lengths[rows]
            allowance = np.maximum(MIN_BOB_STEPS, self._shared_steps - alice_steps)
            trials = self.sandbox.rollout(tasks, 1, self.rng, allowance)
            # A Bob who falls early has failed; he was not fast.
            bob_steps = np.where(trials.success, self._steps_to_goal(trials), allowance)
            terms = settings.reward_scale, settings.alice_bonus, settings.alice_factor
            rewards = alice_rewards(alice_steps, bob_steps, *terms)
            turn.batch.rewards[alice_steps - 1, rows] = rewards
            means = (float(each.mean()) for each in (alice_steps, bob_steps, rewards))
            self._figures = dict(zip(self.diagnostics, means, strict=True))
        self.alice.update(turn.batch)
        return tasks

    def _steps_to_goal(self, trials: Episodes) -> Ints:
        """Where a goal is held, episodes go on after it, and the return counts the steps."""
        rules = rules_for(self.space)
        away = -trials.returns if rules.charges_steps else trials.lengths - trials.returns
        return (1 + away).astype(int) if rules.hold else trials.lengths

    def _tasks_at(self, states: Floats) -> Tasks:
        if self.part == "goals":
            return self._numbered(self._root.starts, self.space.achieved_goals(states))
        starts = states if self.settings.keep_velocity else self.space.at_rest(states)
        return self._numbered(starts, self._root.goals)

    def _alices_turn(self, count: int) -> AlicesTurn:
        shape, tasks = (self._shared_steps, count), self._root[np.zeros(count, dtype=int)]
        actions = np.zeros((*shape, alice_sizes(self.space.sizes).action), dtype=np.float32)
        ended, left_out = np.zeros(shape, dtype=bool), np.ones(shape, dtype=bool)
        lengths, sound = np.zeros(count, dtype=np.int64), np.ones(count, dtype=bool)
        ends = tasks.starts.copy()
        seen: list[Floats] = []
        """For each time, [before or after the step, episode, input]."""

        def act(time: int, rows: Ints, inputs: Floats) -> Floats:
            if time == len(seen):
                seen.append(np.zeros((2, count, inputs.shape[1]), dtype=np.float32))
            seen[time][0, rows] = inputs
            # Ended episodes draw too, so that one's actions do not depend on when the others end.
            actions[time, rows] = self.alice.policy.act(seen[time][0], self.rng)[rows]
            return actions[time, rows, :-1]

        def is_over(step: Step) -> Bools:
            time, rows, diverged = step.time, step.rows, step.effects.diverged
            seen[time][1, rows[~diverged]] = policy_inputs(*step.after, step.goals)[~diverged]
            ends[rows], lengths[rows] = step.states(), time + 1
            sound[rows] = ~(step.effects.failed | diverged) & self.space.valid_starts(ends[rows])
            stops = np.tanh(actions[time, rows, -1]) > self.settings.stop_threshold
            over = ~sound[rows] | stops | (time + 1 == self._shared_steps)
            ended[time, rows], left_out[time, rows] = over & ~diverged, diverged
            return over

        self.sandbox.simulate(tasks, act, self._shared_steps, is_over, "alice")
        inputs, next_inputs = np.stack(seen, axis=1)
        actions, ended, left_out = actions[: len(seen)], ended[: len(seen)], left_out[: len(seen)]
        rewards, times = np.zeros(ended.shape), np.indices(ended.shape)[0]
        steps = inputs, actions, rewards, next_inputs, ended, left_out, left_out, times
        batch = Transitions(*steps, rewards.copy(), ended, actions[..., :0], rewards + np.nan)
        return AlicesTurn(batch, lengths, ends, sound)
