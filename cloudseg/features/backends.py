"""What runs the frozen layers: torch or, for a transformer on a CPU, ONNX Runtime in fp32 or in int8."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib.util import find_spec
from typing import Any

import torch
from torch.nn import functional as F

from cloudseg.config.schema import TrainerConfig
from cloudseg.features.maps import MapLayout
from cloudseg.features.onnx_block import OnnxBlock, is_plain_block
from cloudseg.features.split import FrozenLayers
from cloudseg.models.encoders.vit import choose_attention
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.race import fastest_first
from cloudseg.system.errors import warn
from cloudseg.system.threads import cores

Encode = Callable[[torch.Tensor], list[torch.Tensor]]
"""From normalised images to the maps that are stored."""

_CHECKED_IMAGES = 3
_LEAST_COSINE = 0.98
"""The mean similarity of each position's features to those in fp32, under which a back end is not used."""
_FLAT = 0.1
"""A patch is flat if its normalised values lie within this range, which is about six grey levels."""


class FrozenRunner:
    """Runs frozen layers on the back end that `trainer.backend` asks for. The first images decide which that is."""

    def __init__(self, frozen: FrozenLayers, trainer: TrainerConfig, hardware: Hardware) -> None:
        self.frozen = frozen
        self.trainer = trainer
        self.hardware = hardware
        self.blocks = [
            layer
            for layer in frozen.network.encoder.modules()
            if is_plain_block(layer) and not any(each.requires_grad for each in layer.parameters())
        ]
        self.chosen: str | None = None
        self._on = cache(self._opened)

    @cached_property
    def allowed(self) -> list[str]:
        """The back ends whose features would do. The last is the one to fall back on."""
        if self.trainer.allowed_backends == ["torch"] or self.hardware.device.type != "cpu":
            return ["torch"]
        if not self.blocks:
            if self.trainer.backend != "auto":
                warn(f"trainer.backend={self.trainer.backend} has no effect: it is for transformers such as DINOv2.")
            return ["torch"]
        return _available(self.trainer)

    def choose(self, images: torch.Tensor) -> str:
        """The fastest of the allowed back ends that gives nearly what fp32 does on these images."""
        if self.chosen is None:
            is_open = len(self.allowed) > 2
            *faster, self.chosen = by_speed(self.blocks[0], self.hardware) if is_open else self.allowed
            few = images[:_CHECKED_IMAGES]
            layouts = [slot.layout for slot in self.frozen.cut.stored]
            exact = [_without_flat(*each, few) for each in zip(self.frozen(few), layouts)] if faster else []
            for name in faster:
                pairs = zip(self._on(name)(few), exact)
                cosine = torch.stack([_similarity(*each) for each in pairs]).min()
                if cosine >= _LEAST_COSINE:
                    self.chosen = name
                    break
                if name == self.trainer.backend:
                    warn(f"trainer.backend={name} is not used: it changes the features too much (cosine {cosine:.3f}).")
        return self.chosen

    def __call__(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [each.to(self.hardware.dtype) for each in self._on(self.choose(images))(images)]

    def __str__(self) -> str:
        names = {"onnx": "ONNX Runtime in fp32", "int8": "ONNX Runtime in int8"}
        return names.get(self.chosen or "", str(self.hardware))

    def _opened(self, name: str) -> Encode:
        stand_ins = {block: OnnxBlock(block, name == "int8") for block in self.blocks} if name != "torch" else {}

        def encode(images: torch.Tensor) -> list[torch.Tensor]:
            for block, stand_in in stand_ins.items():
                vars(block)["forward"] = stand_in
            try:
                with self.hardware.autocast():
                    return self.frozen(images)
            finally:
                for block in stand_ins:
                    del vars(block)["forward"]

        if name == "int8":  # With a drawn image for the scales, no image's features depend on another's.
            encode(drawn_image(self.frozen.shape))
        return encode


def _ways_to_run(block: Any, hardware: Hardware) -> tuple[dict[str, Callable[[], None]], int]:
    """For each back end, some work for a block, and how many tokens that is. A usual number stands for any."""
    images = 4 * min(cores(), 4) if hardware.device.type == "cpu" else 64
    tokens = torch.randn(images, 256, block.attn.qkv.in_features, generator=torch.Generator().manual_seed(0))
    tokens = tokens.to(hardware.device)

    @torch.no_grad()
    def run(layer: Callable[[torch.Tensor], torch.Tensor]) -> None:
        with hardware.autocast():
            for _ in range(3):  # Torch's threads spin for a while after its turn, and slow the first.
                layer(tokens)

    with hardware.autocast():
        choose_attention(block, tokens.is_cpu, tokens.shape[1])
    layers = {"torch": block, "onnx": OnnxBlock(block, int8=False), "int8": OnnxBlock(block, int8=True)}
    return {name: partial(run, layer) for name, layer in layers.items()}, 3 * images * 256


def by_speed(block: Any, hardware: Hardware) -> list[str]:
    """The back ends that are worth trying on a CPU, from the fastest to torch. One block stands for all."""
    job = block.attn.qkv.in_features, hardware.precision, str(torch.__version__)
    return fastest_first(job, _ways_to_run(block, hardware)[0])


def fastest_way(block: Any, trainer: TrainerConfig, hardware: Hardware) -> tuple[Callable[[], None], int]:
    """Some work for a block on the back end that would probably be chosen, and how many tokens that is."""
    allowed = _available(trainer) if hardware.device.type == "cpu" else ["torch"]
    ways, tokens = _ways_to_run(block, hardware)
    return ways[by_speed(block, hardware)[0] if len(allowed) > 2 else allowed[0]], tokens


def _available(trainer: TrainerConfig) -> list[str]:
    """An offline notebook may lack ONNX. That is an error only if it was asked for by name."""
    has_onnx = find_spec("onnx") and find_spec("onnxruntime")
    return trainer.allowed_backends if has_onnx or trainer.backend != "auto" else ["torch"]


def _without_flat(maps: torch.Tensor, layout: MapLayout, images: torch.Tensor) -> torch.Tensor:
    """The maps with zeros at the images' flat patches, unless all are flat.

    Padding or a plain backdrop gives features that hold little but their position. Any rounding moves those.
    """
    if not layout.grid:
        return maps
    ranges = F.adaptive_max_pool2d(images, layout.grid) + F.adaptive_max_pool2d(-images, layout.grid)
    is_kept = ranges.amax(1).flatten(1) > _FLAT
    return maps * F.pad(is_kept, (layout.positions - is_kept.shape[1], 0))[..., None] if is_kept.any() else maps


def _similarity(ours: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    return F.cosine_similarity(ours.float(), exact, dim=2)[exact.any(dim=2)].mean()


def drawn_image(shape: tuple[int, ...]) -> torch.Tensor:
    """A batch of one normalised image, always the same, with detail at every scale as a photo has."""
    random = torch.Generator().manual_seed(0)
    octaves = [torch.randn(1, shape[0], 2**power, 2**power, generator=random) for power in range(1, 9)]
    return 0.4 * torch.stack([F.interpolate(each, shape[1:], mode="bicubic") for each in octaves]).sum(0)
