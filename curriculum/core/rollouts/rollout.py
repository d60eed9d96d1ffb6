"""One episode on each of a list of tasks, apart from training: for tests and fresh labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.learning import Policy, fresh_actor, policy_inputs
from goal_curriculum.core.protocols import JudgingSimulators, TaskSpace, in_turns, rules_for
from goal_curriculum.core.tasks import Episodes, Tasks

PATH_POINTS = 64


@dataclass(frozen=True, eq=False)
class Rollouts:
    episodes: Episodes
    first_actions: Floats
    paths: Floats
    """[task, point, goal]: achieved goals at even times. After its end a path stays put."""
    diverged: int
    first_inputs: Floats
    discounted_returns: Floats
    """An episode that runs out of time is taken to go on with its last reward, as critics do."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        def joined(name: str) -> Floats:
            return np.concatenate([getattr(part, name) for part in parts])

        return cls(
            Episodes.join([part.episodes for part in parts]),
            joined("first_actions"),
            joined("paths"),
            sum(part.diverged for part in parts),
            joined("first_inputs"),
            joined("discounted_returns"),
        )


def rollout(
    space: TaskSpace,
    policy: Policy,
    tasks: Tasks,
    rng: np.random.Generator | None = None,
    limits: Ints | None = None,
    discount: float = 0.0,
    on_step: Callable[[int], None] | None = None,
) -> Rollouts:
    """Try each task once in fresh simulators: with sampled actions given `rng`, else the mean.

    `limits` gives each task a number of steps of its own, in place of the horizon. After every step
    `on_step` hears how many episodes took it.
    """
    limits = np.full(len(tasks), space.horizon) if limits is None else limits
    return Rollouts.join(
        [
            _rollout_at_once(space, policy, tasks[rows], rng, limits[rows], discount, on_step)
            for rows in in_turns(space, len(tasks))
        ]
    )


def _rollout_at_once(
    space: TaskSpace,
    policy: Policy,
    tasks: Tasks,
    rng: np.random.Generator | None,
    limits: Ints,
    discount: float,
    on_step: Callable[[int], None] | None,
) -> Rollouts:
    rules, simulators = rules_for(space), space.simulators(len(tasks))
    judge = simulators if isinstance(simulators, JudgingSimulators) else None
    simulators.set_state(tasks.starts)
    if judge:
        judge.set_goals(tasks.goals)
    observation, achieved = simulators.observe()
    first_inputs = policy_inputs(observation, achieved, tasks.goals)
    returns, discounted = np.zeros((2, len(tasks)))
    success = np.zeros(len(tasks), dtype=bool)
    lengths = np.zeros(len(tasks), dtype=np.int64)
    places = achieved.copy()
    paths = np.repeat(places[:, None], PATH_POINTS, axis=1)
    stride = -(-int(limits.max()) // (PATH_POINTS - 1))
    running, point, divergences = np.arange(len(tasks)), 0, 0
    act = fresh_actor(policy, len(tasks))

    for step in range(limits.max()):
        goals = tasks.goals[running]
        actions = act(policy_inputs(observation, achieved, goals), rng, running)
        inner_rewards, failed, diverged = simulators.step(actions, running)
        observation, achieved = simulators.observe(running)
        reached = judge.reached(running) if judge else None
        verdict = rules.judge(
            achieved, goals, np.where(diverged, 0, inner_rewards), failed, reached
        )
        success[running] = verdict.reached & ~diverged
        lengths[running] += 1
        rewards, out_of_time = verdict.reward * ~diverged, lengths[running] >= limits[running]
        returns[running] += rewards
        repeats = np.where(out_of_time & ~verdict.terminated, 1 / max(1 - discount, 1e-4), 1)
        discounted[running] += discount**step * rewards * repeats
        divergences += int(diverged.sum())
        places[running[~diverged]] = achieved[~diverged]
        point = 1 + step // stride
        paths[:, point] = places
        if on_step:
            on_step(len(running))
        going = ~(verdict.terminated | diverged | out_of_time)
        running, observation, achieved = running[going], observation[going], achieved[going]
        if len(running) == 0:
            break

    paths[:, point:] = places[:, None]
    episodes = Episodes.on(tasks, success, lengths, returns, places)
    return Rollouts(
        episodes, policy.act(first_inputs), paths, divergences, first_inputs, discounted
    )
