"""Deep deterministic policy gradient (Lillicrap et al. 2016), with hindsight experience replay
(Andrychowicz et al. 2017)."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.algos.exploration import NoiseSettings, NoisyActor
from goal_curriculum.algos.networks import (
    all_finite,
    helper_thread,
    load_optimiser_state,
    load_weights,
    mlp,
    optimiser_state,
    weights_of,
)
from goal_curriculum.algos.policy import GaussianPolicy, check_hidden
from goal_curriculum.algos.replay import HindsightReplay, Replayed
from goal_curriculum.core.arrays import Floats, Ints, Snapshot
from goal_curriculum.core.errors import require, require_between
from goal_curriculum.core.protocols import Transitions, World
from goal_curriculum.core.rules import GoalRules

SMOOTHING_CLIP = 0.5
TASK_GOALS = 1000
CRITIC_HEAD_START = 4000
MAX_BUFFER_BYTES = 16 * 2**30


@dataclass(frozen=True, kw_only=True)
class DdpgSettings(NoiseSettings):
    """DDPG with hindsight replay."""

    batch_steps: int = 200
    """New steps per iteration, rounded up to a whole number for each simulation."""
    updates_per_step: float = 0.4
    """Gradient steps for each new step."""
    minibatch: int = 256
    """Replayed rows per gradient step."""
    buffer_steps: int = 500_000
    """Rows in the replay buffer. The oldest leave."""
    discount: float = 0.98
    """γ. A reward 1 / (1 - γ) steps away counts about a third."""
    n_step: int = 1
    """Real steps in a target before the critic takes over. More carry a success back sooner, but
    blame the policy for the noise in them."""
    value_hidden: tuple[int, ...] = (128, 128)
    """Hidden layers of the critic."""
    learning_rate: float = 1e-3
    """Adam's step size for the actor."""
    value_learning_rate: float = 1e-3
    """The same for the critic."""
    action_penalty: float = 1.0
    """Weight of the mean squared action, against Q. Scale it with the range of the returns."""
    target_every: int = 20
    """Gradient steps between two moves of the target networks."""
    polyak: float = 0.95
    """The share of itself that a target network keeps in a move. 0 copies."""
    clip_returns: bool = True
    """Keep the next state's value within what the task's rewards allow."""
    double_critic: bool = False
    """Train two critics, and take the lower one's value in targets."""
    target_noise: float = 0.0
    """Deviation of the noise on a target's action, which smooths the critic. 0 is off."""
    her: Literal["future", "final", "none", "mix"] = "future"
    """Where hindsight goals come from: a later step, the last step, nowhere, or goal_mix."""
    her_ratio: float = 0.8
    """Share of rows that get a future or final goal."""
    goal_mix: tuple[float, float, float, float, float] = (1.0, 2.0, 2.0, 0.0, 0.0)
    """Weights of the pursued goal, a future one, one of the task's own, any achieved one and any
    pursued one. Every goal is a future one for the first future_only_steps."""
    future_only_steps: int = 25_000
    """See goal_mix."""
    priority: Literal["uniform", "energy"] = "uniform"
    """Replay all steps alike, or episodes by the work that they did on the object."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between(1, 100_000, self, "batch_steps", "target_every")
        require_between(2, 65_536, self, "minibatch")
        require_between(1, 10**8, self, "buffer_steps")
        require_between(1, 100, self, "n_step")
        require_between(0, 0.9999, self, "discount", "polyak")
        require_between(0, 1, self, "her_ratio")
        require_between(1e-8, 100, self, "updates_per_step", "learning_rate", "value_learning_rate")
        require_between(0, 1000, self, "action_penalty", "target_noise")
        require_between(0, 10**12, self, "future_only_steps")
        require(min(self.goal_mix) >= 0 < max(self.goal_mix), "goal_mix needs weights of 0 or more")
        check_hidden("value_hidden", self.value_hidden)


def q_targets(
    returns: Tensor, discounts: Tensor, next_values: Tensor, bounds: tuple[float, float]
) -> Tensor:
    """y = Σᵢ γⁱ rᵢ + γᵏ (1 − terminated) · clip(min over the critics of Q′, bounds)"""
    return returns + discounts * next_values.amin(dim=-1).clamp(*bounds)


def actor_loss(values: Tensor, actions: Tensor, penalty: float) -> Tensor:
    """−mean Q(s, π(s)) + λ · mean π(s)², the second mean over the action's coordinates too."""
    return penalty * actions.square().mean() - values.mean()


class ActorCritic(nn.Module):
    def __init__(self, actor: nn.Module, critics: Sequence[nn.Module]) -> None:
        super().__init__()
        self.actor, self.critics = actor, nn.ModuleList(critics)

    def values(self, features: Tensor, actions: Tensor) -> Tensor:
        """[row, critic]"""
        inputs = torch.cat([features, actions], dim=-1)
        return torch.cat([critic(inputs) for critic in self.critics], dim=-1)

    def on_policy(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The first critic's value of the actor's actions, and those actions."""
        actions = self.actor(features)
        return self.critics[0](torch.cat([features, actions], dim=-1))[:, 0], actions


class Ddpg:
    """The actor is the policy's mean. A critic learns its Q from replayed steps, and the actor
    climbs that Q."""

    diagnostics: tuple[str, ...] = ("critic_loss", "mean_q", "action_size")

    def __init__(
        self,
        policy: GaussianPolicy,
        settings: DdpgSettings,
        seed: np.random.SeedSequence,
        world: World,
        rules: GoalRules,
        simulations: int,
    ) -> None:
        require(policy.settings.std == "fixed", "ddpg needs policy.std = fixed")
        size = 4 * settings.buffer_steps * (world.sizes.inputs + world.sizes.action)
        require(size <= MAX_BUFFER_BYTES, "ddpg.buffer_steps would take over 16 GB; lower it")
        self.policy, self.settings, self.rules = policy, settings, rules
        self.batch_steps, self.discount = settings.batch_steps, settings.discount
        self.rng, goal_rng = map(np.random.default_rng, seed.spawn(2))
        self.explorer = NoisyActor(policy, settings, simulations)
        priority = world.work_done if settings.priority == "energy" else None
        self.buffer = HindsightReplay(
            world.sizes, settings.buffer_steps, simulations, world.horizon, priority
        )
        self._task_goals = world.sample_tasks(
            TASK_GOALS if settings.her == "mix" else 1, goal_rng
        ).goals
        self._bounds = (
            rules.return_range(self.discount) if settings.clip_returns else (-np.inf, np.inf)
        )

        sizes = [policy.feature_size + world.sizes.action, *settings.value_hidden, 1]
        critics = [
            mlp(sizes, policy.settings.activation, 1.0, self.rng, policy.settings.layer_norm)
            for _ in range(1 + settings.double_critic)
        ]
        self.online = ActorCritic(policy.mean, critics).to(policy.device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self._actor_weights = list(self.online.actor.parameters())
        self._critic_weights = list(self.online.critics.parameters())
        groups = [
            {"params": self._actor_weights, "lr": settings.learning_rate},
            {"params": self._critic_weights, "lr": settings.value_learning_rate},
        ]
        self.optimiser = torch.optim.Adam(groups, fused=True)
        self._updates, self._owed, self._actor_waits = 0, 0.0, 0
        self._helper = helper_thread()

    @torch.no_grad()
    def values(self, inputs: Floats) -> Floats:
        return self.online.on_policy(self.policy.features(inputs))[0].cpu().numpy()

    def update(self, batch: Transitions) -> dict[str, float]:
        settings = self.settings
        self.buffer.add(batch)
        if len(self.buffer) == 0:
            return {}
        # The inputs are scaled as training sees them: with hindsight goals.
        seen = self.sample(max(settings.minibatch, batch.rewards.size))
        self.policy.normaliser.update(
            self.policy.tensor(np.vstack([seen.inputs, seen.next_inputs]))
        )
        figures = []
        if self.explorer.steps >= settings.warmup_steps:
            self._owed += settings.updates_per_step * batch.rewards.size
        while self._owed >= 1:
            until_move = settings.target_every - self._updates % settings.target_every
            count = min(int(self._owed), until_move, max(1, 16_384 // settings.minibatch))
            figures += self._learn_from(self.sample(count * settings.minibatch))
            self._updates, self._owed = self._updates + count, self._owed - count
            if count == until_move:
                self._move_targets()
        self.explorer.follow_policy(seen.inputs, self.rng)
        means = torch.stack(figures).mean(dim=0).tolist() if figures else []
        return dict(zip(self.diagnostics, means, strict=False))

    def sample(self, count: int) -> Replayed:
        rows = self.buffer.draw(count, self.rng)
        goals = self._hindsight_goals(rows)
        return self.buffer.replay(rows, goals, self.rules, self.settings.n_step, self.discount)

    def _hindsight_goals(self, rows: Ints) -> Floats:
        settings, buffer, rng = self.settings, self.buffer, self.rng
        sources = {
            "pursued": buffer.pursued,
            "future": lambda chosen: buffer.future(chosen, rng),
            "task": lambda chosen: rng.choice(self._task_goals, len(chosen)),
            "any achieved": lambda chosen: buffer.achieved(buffer.draw(len(chosen), rng), 1),
            "any pursued": lambda chosen: buffer.pursued(buffer.draw(len(chosen), rng)),
            "final": buffer.final,
        }
        if settings.her == "none":
            weights = {"pursued": 1.0}
        elif settings.her != "mix":
            weights = {"pursued": 1 - settings.her_ratio, settings.her: settings.her_ratio}
        elif self.explorer.steps < settings.future_only_steps:
            weights = {"future": 1.0}
        else:
            weights = dict(zip(sources, settings.goal_mix, strict=False))
        shares = np.array(list(weights.values())) / sum(weights.values())
        kinds, goals = rng.choice(len(shares), len(rows), p=shares), buffer.pursued(rows)
        for kind, name in enumerate(weights):
            goals[kinds == kind] = sources[name](rows[kinds == kind])
        return goals

    def _learn_from(self, rows: Replayed) -> list[Tensor]:
        """One gradient step on each minibatch of `rows`."""
        policy, settings, figures = self.policy, self.settings, []
        noise = self.rng.normal(0, settings.target_noise, rows.actions.shape)
        columns = (
            policy.features(rows.inputs),
            policy.features(rows.next_inputs),
            *map(policy.tensor, (rows.actions, rows.returns, rows.discounts, noise)),
        )
        for part in zip(*(column.split(settings.minibatch) for column in columns), strict=True):
            # Both gradients are taken at the present weights, so a second core can take one.
            for_actor = self._helper.submit(self._actor_gradient, part[0])
            loss = self._critic_gradient(*part)
            figures.append(torch.stack([loss, *for_actor.result()]))
            if self._actor_waits:
                self._actor_waits -= 1
                self.online.actor.zero_grad()
            self.optimiser.step()
        return figures

    def _critic_gradient(
        self,
        features: Tensor,
        next_features: Tensor,
        actions: Tensor,
        returns: Tensor,
        discounts: Tensor,
        noise: Tensor,
    ) -> Tensor:
        next_actions = self.target.actor(next_features)
        if self.settings.target_noise:
            next_actions = (next_actions + noise.clamp(-SMOOTHING_CLIP, SMOOTHING_CLIP)).clamp(
                -1, 1
            )
        next_values = self.target.values(next_features, next_actions)
        targets = q_targets(returns, discounts, next_values, self._bounds)
        loss = (self.online.values(features, actions) - targets[:, None]).square().mean()
        _set_gradients(loss, self._critic_weights)
        return loss.detach()

    def _actor_gradient(self, features: Tensor) -> tuple[Tensor, Tensor]:
        values, actions = self.online.on_policy(features)
        _set_gradients(
            actor_loss(values, actions, self.settings.action_penalty), self._actor_weights
        )
        return values.detach().mean(), actions.detach().abs().mean()

    @torch.no_grad()
    def _move_targets(self) -> None:
        for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
            target.lerp_(online, 1 - self.settings.polyak)

    def adopt_policy(self) -> None:
        """Act with it from the first step, and keep it from climbing an untrained critic."""
        self.target.actor.load_state_dict(self.online.actor.state_dict())
        self.explorer.adopt_policy()
        self._actor_waits = CRITIC_HEAD_START

    def is_finite(self) -> bool:
        return all_finite(weights_of(self.online))

    def snapshot(self) -> Snapshot:
        return {
            "policy": weights_of(self.policy),
            "critics": weights_of(self.online.critics),
            "target": weights_of(self.target),
            "optimiser": optimiser_state(self.optimiser),
            "buffer": self.buffer.snapshot(),
            "explorer": self.explorer.snapshot(),
            "rng": self.rng.bit_generator.state,
            "updates": self._updates,
            "owed": self._owed,
            "actor_waits": self._actor_waits,
        }

    def restore(self, snapshot: Snapshot) -> None:
        load_weights(self.policy, snapshot["policy"])
        load_weights(self.online.critics, snapshot["critics"])
        load_weights(self.target, snapshot["target"])
        load_optimiser_state(self.optimiser, snapshot["optimiser"])
        self.buffer.restore(snapshot["buffer"])
        self.explorer.restore(snapshot["explorer"])
        self.rng.bit_generator.state = snapshot["rng"]
        self._updates, self._owed = snapshot["updates"], snapshot["owed"]
        self._actor_waits = snapshot["actor_waits"]


def _set_gradients(loss: Tensor, weights: Sequence[Tensor]) -> None:
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.grad = gradient
