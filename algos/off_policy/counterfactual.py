"""Replaying steps as if a reward machine had been in another stage (Toro Icarte et al. 2022)."""

import numpy as np

from goal_curriculum.algos.buffers.replay import HindsightReplay, Replayed, n_step_returns
from goal_curriculum.core.arrays import Ints
from goal_curriculum.core.protocols import World
from goal_curriculum.core.reward_machines.rules import Stages
from goal_curriculum.core.rules import GoalRules

OPTION_REWARD = 1.0


def stages_of(world: World) -> Stages | None:
    """None if it has none, or if its senses hide where they are in the inputs."""
    return getattr(world, "stages", None) if world.observation_spec.options else None


def counterfactual_replay(
    buffer: HindsightReplay,
    rows: Ints,
    first: Ints,
    stages: Stages,
    rules: GoalRules,
    steps: int,
    edges: Ints | None = None,
) -> Replayed:
    """Up to `steps` steps from each row, with the machine begun in the stages `first`.

    With `edges` each row is an option's. It ends when its stage does, and earns a further reward
    if that was by its own edge.
    """
    inputs, actions, available = buffer.segment(rows, steps)
    desired, stage = inputs[0][:, buffer.sizes.desired], first
    seen, rewards, ended = [stages.restaged(inputs[0], first, first < 0)], [], []
    for reached in inputs[1:]:
        move = stages.advance(stage, reached)
        seen.append(stages.restaged(reached, move.stages, move.done))
        achieved, stage = seen[-1][:, buffer.sizes.achieved], move.stages
        verdict = rules.judge(achieved, desired, move.inner_rewards, move.failed)
        rewards.append(
            verdict.reward + (0 if edges is None else OPTION_REWARD * (move.edges == edges))
        )
        ended.append(verdict.terminated | ((edges is not None) & (stage != first)))
    returns, discounts, taken = n_step_returns(
        np.array(rewards), np.array(ended), available, stages.discount
    )
    last = np.array(seen)[taken, np.arange(len(rows))]
    return Replayed(seen[0], actions[0], returns, discounts, last, actions.mean(axis=0))
