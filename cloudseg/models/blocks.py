"""The blocks that a network repeats. They are found by its structure, so this serves any library's models."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

_LISTS = nn.Sequential, nn.ModuleList


def blocks_of(module: nn.Module) -> list[nn.Module]:
    """The innermost entries of its lists that are made of layers, such as residual or attention blocks, in order."""
    found = []
    for child in module.children():
        is_entry = isinstance(module, _LISTS) and not isinstance(child, _LISTS)
        has_layers = any(True for layer in child.children() for _ in layer.parameters())
        found += blocks_of(child) or [child] * (is_entry and has_layers)
    return found


def depths_from_the_top(encoder: nn.Module) -> dict[nn.Parameter, int]:
    """For each parameter, how many blocks follow it. One that lies between two blocks goes with the earlier."""
    blocks = blocks_of(encoder)
    known = {each: depth for depth, block in enumerate(reversed(blocks)) for each in block.parameters()}
    depths, depth = {}, len(blocks)
    for parameter in encoder.parameters():
        depth = depths[parameter] = known.get(parameter, depth)
    return depths


def checkpoint_blocks(model: nn.Module) -> None:
    """Have each block keep only its input, and run again in the backward pass. The gradients stay the same."""
    for block in blocks_of(model):
        block.forward = partial(_checkpointed, block)


def _checkpointed(block: nn.Module, *inputs: Any, **options: Any) -> Any:
    forward = partial(type(block).forward, block, **options)
    if not torch.is_grad_enabled():
        return forward(*inputs)
    if torch.compiler.is_compiling():  # A compiled graph updates BatchNorm's statistics once by itself.
        return checkpoint(forward, *inputs, use_reentrant=False)
    return checkpoint(forward, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), keeping_buffers(block)))


@contextmanager
def keeping_buffers(module: nn.Module) -> Iterator[None]:
    """Undo what a pass in training mode does to BatchNorm's statistics."""
    before = [(each, each.clone()) for each in module.buffers()]
    try:
        yield
    finally:
        for buffer, values in before:
            buffer.data.copy_(values)
