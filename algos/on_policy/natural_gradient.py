"""Steepest ascent measured by how far the policy moves, not by how far its weights do."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution

Product = Callable[[Tensor], Tensor]


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten(flat: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.split([p.numel() for p in parameters])
    return [part.view_as(parameter) for part, parameter in zip(parts, parameters, strict=True)]


@torch.no_grad()
def assign(parameters: Sequence[Tensor], flat: Tensor) -> None:
    for parameter, part in zip(parameters, unflatten(flat, parameters), strict=True):
        parameter.copy_(part)


def output_change(outputs: Tensor, parameters: Sequence[Tensor], direction: Tensor) -> Tensor:
    """Jv, the rate at which the outputs change along v. It is the slope of (Jᵀu) · v in u."""
    probe = torch.zeros_like(outputs, requires_grad=True)
    pulled = flatten(torch.autograd.grad(outputs, parameters, probe, create_graph=True))
    return torch.autograd.grad(pulled, probe, direction)[0]


def fisher_product(
    distribution: Distribution, parameters: Sequence[Tensor], damping: float
) -> Product:
    """v ↦ (F + damping · I) v, where F is the Hessian of the mean KL from the present policy.

    Fv = ∇(∇KL · v), so F itself is never built.
    """
    kl = distribution.detach().kl_to(distribution).mean()
    slope = flatten(torch.autograd.grad(kl, parameters, create_graph=True))

    def multiply(vector: Tensor) -> Tensor:
        curvature = torch.autograd.grad(slope, parameters, vector, retain_graph=True)
        return flatten(curvature) + damping * vector

    return multiply


def conjugate_gradient(multiply: Product, target: Tensor, iterations: int) -> Tensor:
    """Approach x with Ax = target, for a positive definite A known only through `multiply`."""
    solution = torch.zeros_like(target)
    residual, direction = target.clone(), target.clone()
    error = first_error = residual @ residual
    for _ in range(iterations):
        if error <= 1e-10 * first_error:
            break
        image = multiply(direction)
        length = error / (direction @ image)
        solution += length * direction
        residual -= length * image
        previous, error = error, residual @ residual
        direction = residual + error / previous * direction
    return solution


def trust_region_step(direction: Tensor, multiply: Product, max_kl: float) -> Tensor:
    """The step βx at which the quadratic model of the KL reaches δ: β = √(2δ / xᵀFx)."""
    return direction * torch.sqrt(2 * max_kl / (direction @ multiply(direction) + 1e-12))
