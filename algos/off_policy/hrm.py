"""Hierarchical learning with a reward machine (Toro Icarte et al. 2022): an option for each edge
between two stages, and a Q-learner that chooses among those that leave the present stage."""

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.buffers.replay import Replayed
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.recurrence import OptionChooser
from goal_curriculum.algos.off_policy.counterfactual import (
    OPTION_REWARD,
    counterfactual_replay,
    machine_of,
)
from goal_curriculum.algos.off_policy.ddpg import DeterministicLearner
from goal_curriculum.algos.off_policy.settings import HrmSettings
from goal_curriculum.algos.optimisers import Optimiser
from goal_curriculum.algos.returns import discounted_returns
from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.learning import TrainingSetup, Transitions

CHOOSER_STEPS = 4


class Hrm(DeterministicLearner):
    """Hierarchical reinforcement learning for reward machines (Toro Icarte et al. 2022).

    One actor and one critic serve all options, and every option learns from every step.
    """

    state_fields = "choosing=_chooser_optimiser"
    diagnostics = (*DeterministicLearner.diagnostics, "chooser_loss")

    def __init__(self, policy: PolicyNetwork, settings: HrmSettings, setup: TrainingSetup) -> None:
        super().__init__(policy, settings, setup)
        self.behaviour.random_options = settings.random_options
        self._machine = machine_of(setup.world, "hrm")
        self._edges, self._sources = self._machine.option_edges()
        assert isinstance(policy.recurrence, OptionChooser)
        self._chooser = policy.recurrence
        self._bounds = self._bounds[0], self._bounds[1] + OPTION_REWARD
        group = list(self._chooser.parameters()), settings.value_learning_rate
        self._chooser_optimiser = Optimiser([group], "adam", max_gradient=10.0)

    @torch.no_grad()
    def values(self, inputs: Floats) -> Floats:
        best = self._chooser.values(self.policy.features(inputs)).amax(dim=-1)
        return best.nan_to_num(neginf=0.0).cpu().numpy()

    def sample(self, count: int) -> tuple[Replayed, Bools]:
        rows = self.buffer.draw(count, self.rng)
        options = self.rng.integers(len(self._edges), size=count)
        as_if = self._sources[options], self._machine, self.rules, self.settings.n_step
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
        same, best = later.gather(-1, options)[..., 0].cpu().numpy(), later.amax(-1).cpu().numpy()
        is_over = np.isinf(same)
        bootstrap = np.where(batch.terminated | np.isinf(best), 0.0, np.where(is_over, best, same))
        goes_on = ~(is_over | batch.terminated | batch.truncated) & np.roll(kept, -1, axis=0)
        returns = discounted_returns(batch.rewards, goes_on, bootstrap, self.discount)
        targets = policy.tensor(returns[kept])
        features, options = policy.features(batch.inputs[kept]), options[torch.from_numpy(kept)]
        for _ in range(CHOOSER_STEPS):
            values = self._chooser.network(features).gather(-1, options)[:, 0]
            loss = (values - targets).square().mean()
            self._chooser_optimiser.step(loss, self.pace)
        return loss.item()
