"""Actor-critic with experience replay (Wang et al. 2017)."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution
from goal_curriculum.algos.networks.layers import mlp
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.off_policy.settings import AcerSettings
from goal_curriculum.algos.on_policy.base import StochasticLearner, exploration_figure
from goal_curriculum.algos.optimisers import Optimiser
from goal_curriculum.algos.returns import explained_variance, relative_advantages, retrace_returns
from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.learning import TrainingSetup, Transitions

DUELLING_SAMPLES = 5
MOST_LOG_RATIO = 20.0


def projected(gradient: Tensor, kl_slope: Tensor, bound: float) -> Tensor:
    """z = g − max(0, (k·g − δ) / ‖k‖²) k: the nearest direction with k·z ≤ δ, in each row."""
    excess = (kl_slope * gradient).sum(dim=-1, keepdim=True) - bound
    length = kl_slope.square().sum(dim=-1, keepdim=True).clamp(min=1e-12)
    return gradient - (excess / length).clamp(min=0) * kl_slope


class Segments(NamedTuple):
    """Consecutive steps, each column [time, segment, ...]."""

    inputs: Floats
    next_inputs: Floats
    actions: Floats
    rewards: Floats
    behaviour: Floats
    """The parameters of the distribution that each action was drawn from."""
    terminated: Bools
    truncated: Bools
    diverged: Bools
    episode_step: Ints


RING_KEYS = (*Segments._fields[:-1], "clock")
"""The names of those columns in a checkpoint."""


class Acer(StochasticLearner):
    """Actor-critic with experience replay (Wang et al. 2017).

    The critic is a stochastic duelling network: Q(s, a) = V(s) + Adv(s, a) − the mean of Adv(s, ·)
    over drawn actions. That serves discrete actions too.
    """

    state_fields = "advantage average optimiser replay=ring"
    settings: AcerSettings
    extra_diagnostics = ("kl", "mean_ratio")

    def __init__(self, policy: PolicyNetwork, settings: AcerSettings, setup: TrainingSetup) -> None:
        super().__init__(policy, settings, setup)
        self.critic, sizes = self.network_baseline(), policy.sizes
        widths = [policy.latent_size + sizes.action, *settings.value_hidden, 1]
        self.advantage = mlp(widths, settings.value_activation, 0.0, self.rng).to(policy.device)
        self.average = copy.deepcopy(policy).requires_grad_(False)
        rates = (
            (self.weights, settings.learning_rate),
            self.critic.group(),
            (list(self.advantage.parameters()), settings.learning_rate),
        )
        self.optimiser = Optimiser(rates, "adam", settings.max_gradient)
        self.ring = self.step_ring(settings.buffer_steps, 2 * sizes.inputs)

    def update(self, batch: Transitions) -> dict[str, float]:
        kept, policy, settings = ~batch.diverged, self.policy, self.settings
        if kept.sum() < 2:
            return {}
        self.learn_reward_scale(batch)
        with torch.no_grad():
            old = policy.distribution(policy.features(batch.inputs)).detach()
        further = {"behaviour": old.flat().cpu().numpy(), "clock": batch.episode_step}
        self.ring.add(**{key: (batch._asdict() | further)[key] for key in RING_KEYS})
        (length, count), slots = kept.shape, self.ring.slots_in_order()
        is_warm = self.ring.written * count >= settings.warmup_steps
        figures = []
        for replay in range(1 + self.rng.poisson(settings.replay_ratio * is_warm)):
            simulations, firsts = self.rng.permutation(count), np.full(count, len(slots) - length)
            if replay:
                firsts = self.rng.integers(0, firsts, endpoint=True)
            times = slots[firsts + np.arange(length)[:, None]]
            for part in np.array_split(np.arange(count), min(settings.minibatches, count)):
                drawn = (self.ring.columns[key] for key in RING_KEYS)
                segments = Segments(*(each[times[:, part], simulations[part]] for each in drawn))
                if not segments.diverged.all():
                    figures.append(self._learn_from(segments))
        policy.learn_scaling(batch.inputs[kept])
        names = "kl", "mean_ratio", "explained_variance"
        return dict(
            zip(names, np.mean(figures, axis=0).tolist(), strict=True)
        ) | exploration_figure(old)

    def _advantages(self, latents: Tensor, actions: Tensor) -> Tensor:
        """[draw, step], for actions [draw, step, action]."""
        inputs = torch.cat([latents.expand(len(actions), -1, -1), actions.clamp(-1, 1)], dim=-1)
        return self.advantage(inputs)[..., 0]

    def _learn_from(self, steps: Segments) -> tuple[float, float, float]:
        policy, tensor, kept = self.policy, self.policy.tensor, ~steps.diverged
        latents, actions = policy.features(steps.inputs[kept]), tensor(steps.actions[kept])
        current = policy.distribution(latents)
        fixed, behaviour = current.detach(), current.from_flat(tensor(steps.behaviour[kept]))
        draws = [tensor(fixed.draw(self.rng)) for _ in range(DUELLING_SAMPLES + 1)]
        both = torch.stack([actions, draws[0]])
        ratios = (fixed.log_prob(both) - behaviour.log_prob(both)).clamp(max=MOST_LOG_RATIO).exp()

        outputs = self.critic.outputs(latents)
        v = self.critic.values_from(outputs)
        scores = self._advantages(latents, torch.stack([actions, *draws]))
        q, drawn_q = v + scores[:2] - scores[2:].mean(dim=0)
        retraced, uncorrected = self._returns(steps, q.detach(), v.detach(), ratios[0])
        targets = (ratios[0].clamp(max=1) * (retraced - q) + v).detach()
        loss = 0.5 * (retraced - q).square().mean() + self.critic.loss(outputs, targets)

        limit = self.settings.max_ratio
        shares = torch.stack([ratios[0].clamp(max=limit), (1 - limit / ratios[1]).clamp(min=0)])
        advantages = self._scaled(torch.stack([uncorrected - v, drawn_q - v]).detach(), v.detach())
        with torch.no_grad():
            average = self.average.distribution(latents)
        ascent = self._ascent(fixed, average, both, shares * advantages)
        loss = loss - (current.flat() * ascent).sum(dim=-1).mean() + self.mean_penalty(current)
        loss = loss - self.settings.entropy_weight * current.entropy().mean()
        self.optimiser.step(loss, self.pace)
        self.average.approach(policy, 1 - self.settings.polyak)
        fit = explained_variance(v.detach().cpu().numpy(), retraced.cpu().numpy())
        return average.kl_to(fixed).mean().item(), ratios[0].mean().item(), fit

    def _returns(self, steps: Segments, q: Tensor, v: Tensor, ratios: Tensor) -> list[Tensor]:
        """Retrace's and Q^opc's."""
        kept = ~steps.diverged

        def on_grid(values: Tensor) -> NDArray[Any]:
            grid = np.zeros(kept.shape, dtype=np.float32)
            grid[kept] = values.cpu().numpy()
            return grid

        goes_on = ~(steps.terminated | steps.truncated)
        # With workers, an episode can be lost without an ending.
        goes_on &= np.roll(kept & (steps.episode_step > 0), -1, axis=0)
        goes_on[-1] = False
        bootstrap, is_cut = np.zeros(kept.shape), ~goes_on & ~steps.terminated & kept
        bootstrap[is_cut] = self.values(steps.next_inputs[is_cut])
        dimensions = len(self.policy.choices) or self.policy.sizes.action
        rewards, unit = np.where(kept, steps.rewards, 0.0), self.reward_unit
        known = rewards / unit, bootstrap / unit, goes_on, on_grid(q), on_grid(v)
        return [
            self.policy.tensor(retrace_returns(*known, on_grid(traces), self.discount)[kept])
            for traces in ((ratios ** (1 / dimensions)).clamp(max=1), torch.ones_like(ratios))
        ]

    def _scaled(self, advantages: Tensor, values: Tensor) -> Tensor:
        """To a deviation of 1, so that δ and the penalties mean the same under any reward."""
        scaled = advantages.cpu().numpy()
        if floor := self.settings.relative_floor:
            scaled = relative_advantages(scaled, values.cpu().numpy(), floor)
        return self.policy.tensor(scaled / (np.sqrt(np.square(scaled[0]).mean()) + 1e-8))

    def _ascent(
        self, current: Distribution, average: Distribution, actions: Tensor, weights: Tensor
    ) -> Tensor:
        """∇ Σ w log π(a) in the parameters of each state's distribution, within the bound."""
        parameters = current.flat().requires_grad_()
        free = current.from_flat(parameters)
        (gradient,) = torch.autograd.grad((weights * free.log_prob(actions)).sum(), parameters)
        free = current.from_flat(parameters)
        (kl_slope,) = torch.autograd.grad(average.kl_to(free).sum(), parameters)
        if not (self.policy.choices or self.policy.settings.std != "fixed"):
            kl_slope[:, self.policy.sizes.action :] = 0  # Fixed noise cannot give way.
        return projected(gradient, kl_slope, self.settings.trust_region)

    def adopt_policy(self) -> None:
        self.average.approach(self.policy, 1.0)
