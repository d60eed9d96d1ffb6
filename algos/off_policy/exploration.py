"""The noise that turns a deterministic policy into one that explores."""

import copy

import numpy as np
import torch

from goal_curriculum.algos.networks.layers import load_weights, weights_of
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.off_policy.settings import NoiseSettings
from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot

ADAPTATION = 1.15


def ornstein_uhlenbeck(noise: Floats, shocks: Floats, theta: float, dt: float) -> Floats:
    """x ← x − θ x Δt + √Δt ξ. For unit shocks ξ its deviation settles at 1 / √(2θ − θ² Δt)."""
    return noise - theta * dt * noise + np.sqrt(dt) * shocks


def chance_to_begin(share: float, hold: int) -> float:
    """p = ε / (ε + (1 − ε) (1 + hold) / 2)

    If a free step begins 1 to `hold` random ones with this chance, ε of all steps are random.
    """
    return share / (share + (1 - share) * (1 + hold) / 2)


class NoisyActor:
    """Acts for the training simulations, all of them at each call."""

    def __init__(self, policy: PolicyNetwork, settings: NoiseSettings, simulations: int) -> None:
        self.policy, self.settings = policy, settings
        self._acting = copy.deepcopy(policy) if settings.parameter_noise else policy
        self._actor = self._acting.recalling(simulations)
        self.hidden_state = self._actor.hidden_state
        self._drift = np.zeros((simulations, policy.sizes.action))
        self._held, self._held_for = self._drift.copy(), np.zeros(simulations, dtype=np.int64)
        self.weight_noise = settings.parameter_noise
        self.steps, self._random_steps = 0, settings.warmup_steps

    def adopt_policy(self) -> None:
        self._random_steps = 0
        self._acting.load_state_dict(self.policy.state_dict())

    def begin(self, rows: Ints) -> None:
        self._drift[rows], self._held_for[rows] = 0.0, 0
        self._actor.begin(rows)

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        if rng is None:
            return self.policy.act(inputs)
        settings = self.settings
        self.steps += len(inputs)
        warming_up = self.steps <= self._random_steps
        is_random = self._hold_random_actions(1.0 if warming_up else settings.random_share, rng)
        clean = self._clean_actions(inputs, rng)
        if warming_up:
            return self._held.astype(np.float32)
        noise = rng.normal(size=self._drift.shape)
        if settings.action_noise == "ou":
            self._drift[:] = ornstein_uhlenbeck(
                self._drift, noise, settings.ou_theta, settings.ou_dt
            )
            noise = self._drift
        noisy = np.clip(clean + self.policy.settings.initial_std * noise, -1, 1)
        return np.where(is_random[:, None], self._held, noisy).astype(np.float32)

    def _clean_actions(self, inputs: Floats, rng: np.random.Generator) -> Floats:
        return self._actor.act(inputs)

    def _hold_random_actions(self, share: float, rng: np.random.Generator) -> Bools:
        """Which simulations act at random now (Dabney et al. 2021)."""
        hold = self.settings.random_hold
        wanted = rng.random(len(self._held)) < chance_to_begin(share, hold)
        rows = np.flatnonzero(wanted & (self._held_for == 0))
        self._held[rows] = rng.uniform(-1, 1, self._held[rows].shape)
        self._held_for[rows] = rng.integers(1, hold, len(rows), endpoint=True)
        is_random = self._held_for > 0
        self._held_for -= is_random
        return is_random

    @torch.no_grad()
    def follow_policy(self, inputs: Floats, rng: np.random.Generator) -> None:
        """Draw new weights around the policy's (Plappert et al. 2018), and adapt on `inputs`."""
        if self._acting is self.policy:
            return
        self._acting.load_state_dict(self.policy.state_dict())
        for layer in self._acting.mean:
            if isinstance(layer, torch.nn.Linear):
                for weights in layer.parameters():
                    shocks = rng.normal(0, self.weight_noise, weights.shape)
                    weights.add_(self.policy.tensor(shocks))
        if target := self.settings.parameter_noise_target:
            gaps = np.linalg.norm(self._acting.act(inputs) - self.policy.act(inputs), axis=1)
            self.weight_noise *= 1 / ADAPTATION if gaps.mean() > target else ADAPTATION

    def replica(self, simulations: int) -> "NoisyActor":
        return type(self)(copy.deepcopy(self.policy).cpu(), self.settings, simulations)

    def published(self) -> Snapshot:
        counts = {"steps": self.steps, "random_steps": self._random_steps}
        return counts | {"acting": weights_of(self._acting)}

    def fetch(self, parameters: Snapshot) -> None:
        self.steps, self._random_steps = parameters["steps"], parameters["random_steps"]
        load_weights(self._acting, parameters["acting"])

    def count_steps(self, steps: int) -> None:
        self.steps += steps

    def snapshot(self) -> Snapshot:
        state = {
            "drift": self._drift.copy(),
            "held": self._held.copy(),
            "held_for": self._held_for.copy(),
            "weight_noise": self.weight_noise,
            "steps": self.steps,
            "random_steps": self._random_steps,
        }
        state |= {"memory": self._actor.memory.copy()} if self.policy.memory_size else {}
        return state | ({} if self._acting is self.policy else {"acting": weights_of(self._acting)})

    def restore(self, snapshot: Snapshot) -> None:
        self._drift[:], self.steps = snapshot["drift"], snapshot["steps"]
        self._held[:], self._held_for[:] = snapshot["held"], snapshot["held_for"]
        self.weight_noise, self._random_steps = snapshot["weight_noise"], snapshot["random_steps"]
        if self.policy.memory_size:
            self._actor.memory[:] = snapshot["memory"]
        if self._acting is not self.policy:
            load_weights(self._acting, snapshot["acting"])
