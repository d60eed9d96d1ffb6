"""Hierarchical learning with a reward machine (Toro Icarte et al. 2022): an option for each edge
between two stages, and a Q-learner that chooses among those that leave the present stage."""

from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.buffers.replay import Replayed
from goal_curriculum.algos.networks.layers import JointOptimiser
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.recurrence import OptionChooser
from goal_curriculum.algos.off_policy.counterfactual import OPTION_REWARD, counterfactual_replay
from goal_curriculum.algos.off_policy.ddpg import Ddpg
from goal_curriculum.algos.off_policy.exploration import NoisyActor
from goal_curriculum.algos.off_policy.settings import DdpgSettings, HrmSettings
from goal_curriculum.algos.returns import chained_returns
from goal_curriculum.core.arrays import Bools, Floats, Snapshot
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.protocols import World
from goal_curriculum.core.reward_machines.rules import Stages
from goal_curriculum.core.rules import GoalRules

CHOOSER_STEPS = 4


class OptionActor(NoisyActor):
    """Also keeps each simulation's option, and sometimes draws it at random."""

    settings: HrmSettings

    def _clean_actions(self, inputs: Floats, rng: np.random.Generator) -> Floats:
        available, options = (
            inputs[:, list(self.policy.observation_spec.options)],
            self._actor.memory,
        )
        is_free = (options * available).sum(axis=1) == 0
        rows = np.flatnonzero(is_free & (rng.random(len(inputs)) < self.settings.random_options))
        drawn = (available[rows] * (1 + rng.random(options[rows].shape))).argmax(axis=1)
        options[rows] = np.eye(options.shape[1])[drawn]
        actions = super()._clean_actions(inputs, rng)
        self.hidden_state = options.copy()  # The option is chosen in the very step that it acts in.
        return actions


class Hrm(Ddpg):
    """One actor and one critic serve all options, and every option learns from every step."""

    diagnostics = (*Ddpg.diagnostics, "chooser_loss")
    _stages: Stages

    def __init__(
        self,
        policy: PolicyNetwork,
        settings: HrmSettings,
        seed: np.random.SeedSequence,
        world: World,
        rules: GoalRules,
        simulations: int,
    ) -> None:
        shared = {k: v for k, v in asdict(settings).items() if k != "random_options"}
        super().__init__(
            policy, DdpgSettings(**shared, her="none"), seed, world, rules, simulations
        )
        self.explorer = OptionActor(policy, settings, simulations)
        assert self._stages is not None
        assert isinstance(policy.recurrence, OptionChooser)
        self._chooser = policy.recurrence
        leaving = [
            (n, e.source) for n, e in enumerate(self._stages.machine.edges) if e.source != e.target
        ]
        self._edges, self._sources = np.array(leaving).T
        self._bounds = self._bounds[0], self._bounds[1] + OPTION_REWARD
        group = list(self._chooser.parameters()), settings.value_learning_rate
        self._choosing = JointOptimiser([group], "adam", max_gradient=10.0)

    @torch.no_grad()
    def values(self, inputs: Floats) -> Floats:
        best = self._chooser.values(self.policy.features(inputs)).amax(dim=-1)
        return best.nan_to_num(neginf=0.0).cpu().numpy()

    def sample(self, count: int) -> tuple[Replayed, Bools]:
        rows, options = (
            self.buffer.draw(count, self.rng),
            self.rng.integers(len(self._edges), size=count),
        )
        as_if = self._sources[options], self._stages, self.rules, self.settings.n_step
        replayed = counterfactual_replay(self.buffer, rows, *as_if, self._edges[options])
        return replayed._replace(options=options), np.zeros(count, dtype=bool)

    def _features(self, inputs: Floats, rows: Replayed) -> Tensor:
        options = self.policy.tensor(np.eye(len(self._edges))[rows.options])
        return self._chooser.latents(self.policy.features(inputs), options)

    def update(self, batch: Transitions) -> dict[str, float]:
        # First, while the inputs are scaled as when the options were chosen.
        loss = self._learn_to_choose(batch)
        figures = super().update(batch)
        return figures | {"chooser_loss": loss} if figures else {}

    def _learn_to_choose(self, batch: Transitions) -> float:
        """Each step counts as one at which its option began. Its target is Σᵢ γⁱ rᵢ + γᵏ Q, over
        the k steps that the option had left in this batch."""
        policy, kept = self.policy, ~batch.diverged
        if not kept.any():
            return 0.0
        options = torch.as_tensor(batch.memories.argmax(-1)[..., None], device=policy.device)
        with torch.no_grad():
            later = self._chooser.values(policy.features(batch.next_inputs))
            own, best = (
                later.gather(-1, options)[..., 0].cpu().numpy(),
                later.amax(-1).cpu().numpy(),
            )
        is_over = np.isinf(own)
        afterwards = np.where(batch.terminated | np.isinf(best), 0.0, np.where(is_over, best, own))
        goes_on = ~(is_over | batch.terminated | batch.truncated) & np.roll(kept, -1, axis=0)
        targets = policy.tensor(
            chained_returns(batch.rewards, goes_on, afterwards, self.discount)[kept]
        )
        features, options = policy.features(batch.inputs[kept]), options[torch.from_numpy(kept)]
        for _ in range(CHOOSER_STEPS):
            loss = (
                (self._chooser.network(features).gather(-1, options)[:, 0] - targets)
                .square()
                .mean()
            )
            self._choosing.step(loss, self.pace)
        return loss.item()

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"choosing": self._choosing.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._choosing.restore(snapshot["choosing"])
