"""How torch's tensors and modules enter a snapshot: as plain arrays.

Importing this module registers them with `core.state.saved` and `restored`.
"""

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.state import restored, saved


@saved.register(Tensor)
def _array(value: Tensor) -> Floats:
    return value.cpu().numpy().copy()


@restored.register
def _(present: Tensor, stored: Floats) -> Tensor:
    return torch.tensor(stored, device=present.device)


def _arrays(tensors: dict[str, Tensor]) -> Snapshot:
    return {name: _array(tensor) for name, tensor in tensors.items()}


def _tensors(arrays: Snapshot) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


@saved.register
def _(value: nn.Module) -> Snapshot:
    return _arrays(value.state_dict())


@restored.register
def _(present: nn.Module, stored: Snapshot) -> nn.Module:
    present.load_state_dict(_tensors(stored))
    return present


def all_finite(node: object) -> bool:
    """For a snapshot, or any part of one."""
    if isinstance(node, dict):
        return all(map(all_finite, node.values()))
    return not isinstance(node, np.ndarray | float) or bool(np.isfinite(node).all())
