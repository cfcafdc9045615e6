"""SOAP (Vyas et al. 2024): AdamW in the eigenbasis of each layer's gradients. It needs fewer steps than AdamW."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

_INTERVALS = (4, 100)
"""The fewest and the most steps between two searches for the bases. They settle, so searches become rarer."""
_MEMORY = 0.98
"""How much of a covariance is kept at each step."""


class Soap(torch.optim.Optimizer):
    """A weight is seen as (outputs, kernel positions, inputs), and each of those axes gets a basis of its own.

    Args:
        widest: a longer axis keeps its own basis, since finding one takes a time that is cubic in its length.
        largest: a weight with more values is left to plain AdamW, since turning it would cost more than it gains.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float,
        betas: Sequence[float] = (0.9, 0.99),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        widest: int = 256,
        largest: int = 300_000,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay})
        self.widest, self.largest = widest, largest

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, group)

    def _update(self, weight: torch.Tensor, group: dict[str, Any]) -> None:
        assert weight.grad is not None
        gradient, state = _by_axis(weight.grad), self.state[weight]
        if not state:
            state.update(self._new_state(gradient))
        state["step"] = step = state["step"] + 1
        for axis, covariance in state["covariances"].items():
            rows = gradient.movedim(axis, 0).flatten(1)
            covariance.addmm_(rows, rows.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if step >= state["next_search"]:
            _change_bases(state)

        first, second = group["betas"]
        turned = _turned(gradient, state["bases"])
        state["mean"].lerp_(turned, 1 - first)
        state["square"].lerp_(turned * turned, 1 - second)
        direction = state["mean"] / (state["square"] / (1 - second**step)).sqrt_().add_(group["eps"])
        direction = _turned(direction, {axis: basis.T for axis, basis in state["bases"].items()})
        if weight.ndim > 1:
            direction = direction.reshape(weight.movedim(1, -1).shape).movedim(-1, 1)
        weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"] / (1 - first**step))

    def _new_state(self, gradient: torch.Tensor) -> dict[str, Any]:
        is_turned = gradient.ndim > 1 and gradient.numel() <= self.largest
        lengths = {axis: each for axis, each in enumerate(gradient.shape) if is_turned and 1 < each <= self.widest}
        return {
            "step": 0,
            "next_search": _INTERVALS[0],
            "mean": gradient.new_zeros(gradient.shape),
            "square": gradient.new_zeros(gradient.shape),
            "covariances": {axis: gradient.new_zeros(length, length) for axis, length in lengths.items()},
            "bases": {axis: torch.eye(length).to(gradient) for axis, length in lengths.items()},
        }


def _by_axis(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1).reshape(len(tensor), -1, tensor.shape[1]) if tensor.ndim > 1 else tensor


def _turned(tensor: torch.Tensor, matrices: dict[int, torch.Tensor]) -> torch.Tensor:
    """The tensor with each of these axes multiplied by its matrix."""
    for axis, matrix in matrices.items():
        tensor = (tensor.movedim(axis, -1).contiguous() @ matrix).movedim(-1, axis)
    return tensor


def _change_bases(state: dict[str, Any]) -> None:
    """Adam's means move to the new bases. Its squares move as the variances of independent values would."""
    changes = {}
    for axis, covariance in state["covariances"].items():
        if 0 < (scale := covariance.trace()) < torch.inf:  # Else the layer is unused, or training has diverged.
            steadied = (covariance / scale).cpu() + 1e-7 * torch.eye(len(covariance))
            basis = torch.linalg.eigh(steadied).eigenvectors.to(covariance).contiguous()
            changes[axis], state["bases"][axis] = state["bases"][axis].T @ basis, basis
    state["mean"] = _turned(state["mean"], changes).contiguous()
    state["square"] = _turned(state["square"], {axis: each * each for axis, each in changes.items()}).contiguous()
    least, most = _INTERVALS
    state["next_search"] += min(max(state["step"] // 2, least), most)
