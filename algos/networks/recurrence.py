"""The recurrent parts of a policy.

Each takes `features` [time, episode, feature], the `memory` before the first step, and where
episodes begin, at which the memory is zero. Each returns the latents that the policy's layers read,
and the memory after every step.
"""

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.algos.networks.layers import mlp, parameter
from goal_curriculum.algos.networks.settings import Activation


class Lstm(nn.Module):
    """i, f, o = σ(…), g = tanh(…) of the input and h;  c ← f c + i g;  h ← o tanh c

    Its latents are the features with h, so what needs no memory is learned as fast as without.
    """

    def __init__(self, features: int, units: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.memory_size, self.latent_size = 2 * units, features + units
        self.reading = mlp([features, 4 * units], "tanh", 1.0, rng)
        bound = 1 / np.sqrt(units)
        self.looping = parameter(rng.uniform(-bound, bound, (units, 4 * units)))
        # Cells begin with lifetimes spread from 2 to 100 steps (Tallec and Ollivier 2018).
        bias = torch.tensor(np.log(rng.uniform(1, 99, units)), dtype=torch.float32)
        self.reading.get_parameter("0.bias").data[: 2 * units] = torch.cat([-bias, bias])

    def forward(self, features: Tensor, memory: Tensor, begins: Tensor) -> tuple[Tensor, Tensor]:
        (hidden, cell), units = memory.chunk(2, dim=-1), self.memory_size // 2
        hiddens, cells = [], []
        steps = zip(self.reading(features).unbind(), (~begins[..., None]).unbind(), strict=True)
        for projected, goes_on in steps:
            gates, candidate = projected.addmm(hidden * goes_on, self.looping).split(
                3 * units, dim=-1
            )
            input_gate, forget_gate, output_gate = gates.sigmoid().chunk(3, dim=-1)
            cell = forget_gate * (cell * goes_on) + input_gate * candidate.tanh()
            hidden = output_gate * cell.tanh()
            hiddens.append(hidden)
            cells.append(cell.detach())
        outputs = torch.stack(hiddens)
        memories = torch.cat([outputs.detach(), torch.stack(cells)], dim=-1)
        return torch.cat([features, outputs], dim=-1), memories


class OptionChooser(nn.Module):
    """Remembers an option, as a row with one 1, for as long as it is available; then takes the
    available one of the highest value. The features end with a 1 for each that is available."""

    def __init__(
        self, features: int, options: int, activation: Activation, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.memory_size, self.latent_size = options, features + options
        self.network = mlp([features + options, 64, 64, options], activation, 0.0, rng)

    def available(self, features: Tensor) -> Tensor:
        return features[..., -self.memory_size :]

    def values(self, features: Tensor) -> Tensor:
        """[..., option], and −∞ for those that are not available."""
        return self.network(features).masked_fill(self.available(features) == 0, -torch.inf)

    def latents(self, features: Tensor, options: Tensor) -> Tensor:
        return torch.cat([features[..., : -self.memory_size], options], dim=-1)

    def forward(self, features: Tensor, memory: Tensor, begins: Tensor) -> tuple[Tensor, Tensor]:
        best = nn.functional.one_hot(self.values(features).argmax(-1), self.memory_size)
        chosen = []
        for step in range(len(features)):
            memory = memory * self.available(features[step]) * ~begins[step, :, None]
            memory = torch.where(memory.any(dim=-1, keepdim=True), memory, best[step])
            chosen.append(memory)
        memories = torch.stack(chosen)
        return self.latents(features, memories), memories
