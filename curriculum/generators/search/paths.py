"""Paths to the goal: from found actions, from demonstrations, or from a solved state."""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Table
from goal_curriculum.core.files.demonstrations import Demonstrations
from goal_curriculum.core.learning import Transitions, policy_inputs
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.rollout import Step
from goal_curriculum.core.rollouts.sandbox import Sandbox, random_actor
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Tasks

WALK_STEPS, WALK_HOLD = 40, 4


@dataclass(frozen=True, eq=False)
class Path(Table):
    """A row for each step of the way: the state before it, and its action."""

    states: Floats
    goals: Floats
    actions: Floats
    """Of no width, if they are not known."""
    coordinates: Floats
    """What the policy would see in each state, without pixels."""

    @property
    def has_actions(self) -> bool:
        return self.actions.shape[1] > 0

    def task(self, row: int) -> Tasks:
        return Tasks.of(self.states[row], self.goals[row])


def at_goal(step: Step, rules: GoalRules) -> Bools:
    """A search ends where the goal first pays. One that must be held must be met slowly, and
    staying there is left to the learner."""
    is_there, touching = step.judged(rules).reached, step.effects.touching
    if touching is not None:
        is_there |= touching & ~step.effects.diverged
    return is_there & rules.can_stay(step.before[1], step.after[1])


def transitions_of(step: Step, rules: GoalRules) -> Transitions:
    """A row for each of the step's simulations. One that is `at_goal` is paid, and ends there."""
    verdict, effects, is_there = step.judged(rules), step.effects, at_goal(step, rules)
    return Transitions(
        inputs=policy_inputs(*step.before, step.goals),
        actions=step.actions,
        rewards=verdict.reward + (is_there & ~verdict.reached),
        next_inputs=policy_inputs(*step.after, step.goals),
        terminated=verdict.terminated,
        truncated=is_there & ~verdict.terminated,
        diverged=effects.diverged,
        episode_step=np.full(len(step.rows), step.time),
        inner_rewards=effects.inner_reward,
        failed=effects.failed,
        memories=np.zeros((len(step.rows), 0)),
        steps_to_go=np.full(len(step.rows), np.nan),
    )


def episodes_of(steps: list[tuple[Ints, Transitions]]) -> list[Transitions]:
    """From the simulations and transitions of each step, a batch of one for each simulation."""
    columns = [np.concatenate(each) for each in zip(*(step for _, step in steps), strict=True)]
    rows = np.array([row for step_rows, _ in steps for row in step_rows])
    return [Transitions(*(each[rows == row, None] for each in columns)) for row in np.unique(rows)]


def replayed(
    sandbox: Sandbox[World], start: Tasks, actions: Floats
) -> tuple[Path, Transitions] | None:
    """The path and its steps, if these actions lead from `start` to the goal."""
    rules, states, steps, arrived = sandbox.space.rules, [start.starts], [], []

    def keep(step: Step) -> Bools:
        steps.append((step.rows, played := transitions_of(step, rules)))
        states.append(step.states())
        arrived.append(at_goal(step, rules)[0])
        return played.terminated | played.truncated

    def actor(time: int, rows: Ints, inputs: Floats) -> Floats:
        return actions[None, time]

    most = min(len(actions), sandbox.space.horizon)
    sandbox.simulate(start, actor, most, keep, "search", walks=False)
    if not arrived[-1]:
        return None
    (episode,) = episodes_of(steps)
    seen = episode.inputs[:, 0, sandbox.space.observation_spec.pixels :]
    goals = start.goals.repeat(len(steps), axis=0)
    return Path(np.vstack(states[:-1]), goals, episode.actions[:, 0], seen), episode


def _through(world: World, tasks: Tasks, observed: tuple[Floats, Floats]) -> Path:
    seen = policy_inputs(*observed, tasks.goals)[:, world.observation_spec.pixels :]
    return Path(tasks.starts, tasks.goals, np.empty((len(tasks), 0)), seen)


def demonstrated(
    sandbox: Sandbox[World], shown: Demonstrations, number: int
) -> tuple[Path, Transitions | None]:
    """One of the demonstrations, with its steps if it has actions that succeed again."""
    first = shown.lengths[:number].sum()
    rows = slice(first, first + shown.lengths[number])
    tasks = Tasks.of(shown.columns["states"][rows], shown.columns["goals"][rows])
    actions = shown.actions("search")[rows] if "actions" in shown.columns else None
    again = None if actions is None else replayed(sandbox, tasks[:1], actions)
    if again:
        return again
    return _through(sandbox.space, tasks, sandbox.observe(tasks.starts, tasks.goals)), None


def walked(sandbox: Sandbox[World], rng: np.random.Generator) -> Path | None:
    """A random walk from the solved state, read backwards, unless it never left the goal. It may
    not be one that can be undone."""
    world, solved = sandbox.space, sandbox.space.solved_task()
    actor = random_actor((1, world.sizes.action), rng, WALK_HOLD)
    states = sandbox.walk(solved, min(WALK_STEPS, world.horizon), actor)
    tasks = Tasks.of(np.vstack([states[::-1], solved.starts]), solved.goals)
    observed = sandbox.observe(tasks.starts, tasks.goals)
    stays = world.rules.judge(observed[1], tasks.goals).reached
    return None if stays.all() else _through(world, tasks, observed)
