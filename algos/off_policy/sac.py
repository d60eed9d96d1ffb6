"""Soft actor-critic (Haarnoja et al. 2018), with what it needs to learn from sparse success.

- Where returns are bounded, a critic gives the logit of their share of the range, and the actor
  climbs that share's logarithm. A state 200 steps from the goal then counts as much as a near one.
- Entropy is in the actor's loss alone, as in Ball et al. (2023). In the targets it would outweigh
  a success that is far off.
- Successful episodes are replayed more often, bound their own targets from below, and are imitated
  (Oh et al. 2018).
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, softplus

from goal_curriculum.algos.buffers.replay import Replayed
from goal_curriculum.algos.buffers.successes import SuccessReplay
from goal_curriculum.algos.networks.distributions import Categorical
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.off_policy.base import ActorCritic, Minibatches, ReplayLearner
from goal_curriculum.algos.off_policy.exploration import SamplingPolicy
from goal_curriculum.algos.off_policy.settings import SacSettings
from goal_curriculum.algos.optimisers import Gradients
from goal_curriculum.algos.reward_scale import unit_of
from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.learning import TrainingSetup, Transitions

SUCCESS_ROWS = 100_000
DEMONSTRATION_SHARE = 1 / 3
"""Of the successful rows in a minibatch, if there are both kinds."""
HINDSIGHT_SHARE = 0.6
"""With hindsight, that share of the successful rows succeeded only for another goal."""
IMITATED = 0.8
"""An action is imitated if its return was at least this share of what the critic expects."""
FIRST_LOGIT = -3.0
"""A new critic expects little, so that states which nothing has shown it are no lure."""
FIRST_TEMPERATURE = 0.01
TEMPERATURE_RATE = 0.003


def squashed_entropy(log_std: Tensor, unsquashed: Tensor) -> Tensor:
    """A one-sample estimate of the entropy of a = tanh u, for u ~ N(μ, σ²), per coordinate.

    H = log σ + ½ log 2πe + log(1 − tanh² u)
    log(1 − tanh² u) = 2 (log 2 − u − softplus(−2u))
    """
    slope = 2 * (math.log(2) - unsquashed - softplus(-2 * unsquashed))
    return (log_std + slope).mean() + 0.5 * math.log(2 * math.pi * math.e)


def target_entropy(spread: float, choices: tuple[int, ...]) -> float:
    """log(σ √2πe) for each continuous action. For each discrete one, the entropy of a choice that
    is the likeliest but for the share σ of the time, and else any other."""
    if not choices:
        return math.log(spread * math.sqrt(2 * math.pi * math.e))
    either = -spread * math.log(spread) - (1 - spread) * math.log(1 - spread)
    return sum(either + spread * math.log(count - 1) for count in choices if count > 1)


class Sac(ReplayLearner):
    """Soft actor-critic (Haarnoja et al. 2018; for discrete actions, Christodoulou 2019)."""

    state_fields = "explorer successes demonstrations _log_temperature _steps"
    diagnostics = ("critic_loss", "mean_q", "entropy", "temperature")
    settings: SacSettings

    def __init__(self, policy: PolicyNetwork, settings: SacSettings, setup: TrainingSetup) -> None:
        super().__init__(policy, settings, setup)
        world, rules, simulations, *_ = setup
        self.explorer = SamplingPolicy(policy, settings.noise_correlation).actor(simulations)
        self._hindsight = self._relabelling(settings, setup)
        self.successes = SuccessReplay(world, rules, SUCCESS_ROWS, simulations, self.discount)
        self.demonstrations = SuccessReplay(world, rules, SUCCESS_ROWS, 1, self.discount)
        self.replays_branches = settings.search_updates > 0 and settings.her != "none"
        self._is_bounded = bool(0 < np.ptp(self._bounds) < np.inf)
        self._low, high = self._bounds if self._is_bounded else (0.0, 1.0)
        self._span = high - self._low
        self._target_entropy = target_entropy(settings.target_std, policy.choices)
        self._log_temperature, self._steps = math.log(FIRST_TEMPERATURE), 0
        if self._is_bounded:
            for critic in *self.online.critics, *self.target.critics:
                *_, last_bias = critic.parameters()
                last_bias.data += FIRST_LOGIT

    def add_branches(self, episodes: list[Transitions]) -> None:
        """In hindsight they succeed too, and so they earn gradient steps."""
        for episode in episodes:
            self.buffer.add_episode(episode)
            self._pending_updates += self.settings.search_updates * len(episode.rewards)

    def add_demonstrations(self, episodes: list[Transitions]) -> None:
        """They were paid and ended as in the test, which may differ from training."""
        for episode in episodes if self._is_bounded else ():
            ends = episode.terminated & (episode.failed | self.rules.ends_at_goal)
            rewards = self.rules.settings.goal_weight * episode.rewards
            is_cut = (episode.terminated | episode.truncated) & ~ends
            self.demonstrations.add(
                episode._replace(rewards=rewards, terminated=ends, truncated=is_cut)
            )

    def update(self, batch: Transitions) -> dict[str, float]:
        self._store(batch)
        if self._is_bounded:
            self.successes.add(batch)
        self._steps += batch.rewards.size
        kept = [each for each in (self.demonstrations, self.successes) if len(each)]
        if len(self.buffer) == 0 or (self._is_bounded and self.settings.her == "none" and not kept):
            return {}
        if (
            self._updates == 0
            and self.policy.differences
            and not self.policy.differences.gains.any()
        ):
            rows, ends = (kept[0] if kept else self.buffer).episode_inputs()
            self.policy.differences.choose(
                *(self.policy.seen(x).cpu().numpy() for x in (rows, ends))
            )
        seen, _ = self._sample(1)
        self._learn_scaling(np.vstack([seen.inputs, seen.next_inputs]))
        return self._learn(batch)

    def _sample(self, minibatches: int) -> tuple[Replayed, Floats]:
        """Rows, and for those of successful episodes the return that followed; else −∞."""
        settings, count = self.settings, minibatches * self.settings.minibatch
        how = self.rules, settings.n_step, self.discount
        shares = {self.demonstrations: DEMONSTRATION_SHARE, self.successes: 1 - DEMONSTRATION_SHARE}
        shares = {buffer: share for buffer, share in shares.items() if len(buffer)}
        parts, successful = [], count * settings.success_share
        returns: list[Floats] = []
        if self._is_bounded and settings.her != "none":
            successful -= (most := int(HINDSIGHT_SHARE * successful))
            rows, goals, delays = self._hindsight.successes(most, self.rules, self.rng)
            parts.append(self.buffer.replay(rows, goals, *how))
            returns.append(self._low + self._span * self.discount**delays)
        for buffer, share in shares.items():
            wanted = int(successful * share / sum(shares.values()))
            rows = buffer.draw_recent(wanted, self.rng)
            parts.append(buffer.replay(rows, buffer.pursued(rows), *how))
            returns.append(buffer.returns[rows])
        rows, goals, _ = self._hindsight.draw(count - sum(map(len, returns)), self._steps, self.rng)
        parts.append(self.buffer.replay(rows, goals, *how))
        returns.append(np.full(len(rows), -np.inf))
        order = self.rng.permutation(count)
        columns = (np.concatenate(each)[order] for each in list(zip(*parts, strict=True))[:-1])
        return Replayed(*columns), np.concatenate(returns)[order]

    def _shares(self, outputs: Tensor) -> Tensor:
        """A critic's outputs as shares of the range of returns, if they have one."""
        return outputs.sigmoid() if self._is_bounded else outputs

    def _outputs(self, networks: ActorCritic, latents: Tensor, actions: Tensor) -> Tensor:
        """[row, critic]. Discrete actions are weights on the choices, which may be soft."""
        if not self.policy.choices:
            return networks.values(latents, actions)
        return torch.stack([(each(latents) * actions).sum(-1) for each in networks.critics], -1)

    @torch.no_grad()
    def _state_values(self, networks: ActorCritic, features: Tensor) -> Tensor:
        """Of the policy's likeliest action, by the lower of the critics."""
        latents = networks.encoder(features)
        actions = self.policy.distribution(latents).mode()
        outputs = self._outputs(networks, latents, actions).amin(dim=-1)
        return self._low + self._span * self._shares(outputs)

    def values(self, inputs: Floats) -> Floats:
        values = self._state_values(self.online, self.policy.features(inputs))
        return unit_of(self.reward_scale) * values.cpu().numpy()

    def _replayed(self, minibatches: int) -> Minibatches:
        policy, settings = self.policy, self.settings
        rows, followed = self._sample(minibatches)
        later = self._state_values(self.target, policy.features(rows.next_inputs))
        returns = policy.tensor(rows.returns / unit_of(self.reward_scale))
        targets = returns + policy.tensor(rows.discounts) * later
        targets = (targets - self._low) / self._span
        outcomes = (policy.tensor(followed) - self._low) / self._span
        if self._is_bounded:
            targets = torch.maximum(targets, settings.return_floor * outcomes.clamp(min=0))
        noise = policy.tensor(self.rng.standard_normal(rows.actions.shape, dtype=np.float32))
        actions = policy.tensor(rows.actions)
        if policy.choices:  # A search's actions are scores, of which the env took the greatest.
            actions = Categorical(actions, policy.choices).mode()
        features = policy.features(rows.inputs)
        return Minibatches(features, actions, targets, (actions, outcomes, noise))

    def _gradient_steps(self, rows: Minibatches) -> list[Tensor]:
        figures, count = super()._gradient_steps(rows), len(rows.targets) // self.settings.minibatch
        if figures:
            gap = torch.stack(figures)[:, 2].mean().item() - self._target_entropy
            self._log_temperature -= TEMPERATURE_RATE * count * float(np.clip(gap, -1, 1))
        return figures

    def _critic_loss(self, latents: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        outputs = self._outputs(self.online, latents, actions)
        targets = targets[:, None].expand_as(outputs)
        if self._is_bounded:
            return binary_cross_entropy_with_logits(outputs, targets.clamp(0, 1))
        return (outputs - targets).square().mean()

    def _actor_gradient(self, latents: Tensor, *columns: Tensor) -> tuple[Gradients, list[Tensor]]:
        policy, (played, outcomes, noise) = self.policy, columns
        if policy.choices:
            choice = Categorical(policy.mean(latents), policy.choices)
            with torch.no_grad():
                every = self.online.critics[0](latents)
            outputs = (choice.log_probabilities().exp() * every).sum(dim=-1)
            entropy, errors = choice.entropy().mean(), -choice.log_prob(played)
        else:
            means, log_std = policy.unsquashed(latents), policy.log_deviations(latents)
            drawn = means + log_std.exp() * noise
            outputs = self.online.first_output(latents, drawn.tanh())
            entropy = squashed_entropy(log_std, drawn)
            errors = (means.tanh() - played).square().mean(dim=-1)
        shares, temperature = self._shares(outputs.detach()), math.exp(self._log_temperature)
        did_well = outcomes > IMITATED * shares
        loss = self.settings.self_imitation * (did_well * errors).mean() - temperature * entropy
        loss = loss - (logsigmoid(outputs) if self._is_bounded else outputs).mean()
        gradients = torch.autograd.grad(loss, self._actor_weights)
        value = self._low + self._span * shares.mean()
        return gradients, [value, entropy.detach(), value.new_tensor(temperature)]
