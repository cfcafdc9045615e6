"""Writing a saved model's networks as ONNX graphs, in fp32, with the normalisation inside."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.config.target import Target
from cloudseg.features.backends import FrozenRunner, drawn_image
from cloudseg.features.forward import Heads, flips_of_maps, mean_of
from cloudseg.features.saved import stored_groups
from cloudseg.features.split import FrozenLayers
from cloudseg.geometry.flips import NO_FLIP
from cloudseg.geometry.resize import Size
from cloudseg.loading.loader import scaling_for
from cloudseg.models.network import Network
from cloudseg.models.output import output_of
from cloudseg.models.saved import whole_network
from cloudseg.runs.saved import Graph, SavedMember
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.onnx_sessions import onnx_runtime
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require


class _Exported(nn.Module):
    """Takes uint8 images, and gives probabilities at their size, and any head's."""

    def __init__(self, network: Network, channels: int, axes: int = 2) -> None:
        super().__init__()
        self.network = network
        scaling = torch.from_numpy(scaling_for(**network.normalisation, channels=channels)).float()
        self.gain = nn.Buffer(scaling[:, 0].reshape(-1, *[1] * axes).clone())
        self.offset = nn.Buffer(scaling[:, 1].reshape(-1, *[1] * axes).clone())

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        maps, head = self.probabilities(images.float() * self.gain + self.offset)
        return (maps,) if head is None else (maps, head)

    def probabilities(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        # `Network.forward` without its short cuts, each of which would tie the graph to one size.
        network = self.network
        if network.scales:
            logits, head = network(images).with_head_probabilities()
            return network.probabilities(logits), head
        *depth, height, width = images.shape[2:]
        step = network.multiple
        padded: Any = [torch.sym_max((side + step - 1) // step * step, network.least) for side in (height, width)]
        result = network.body(F.pad(images, (0, padded[1] - width, 0, padded[0] - height)))
        logits, head, _ = output_of(result, network.classes, images.ndim - 2)
        logits = F.interpolate(logits, [*depth, *padded], mode="trilinear" if depth else "bilinear")
        logits = logits.narrow(-2, 0, height).narrow(-1, 0, width)
        return network.probabilities(logits), None if head is None else head.sigmoid()


class _ExportedStored(_Exported):
    """The frozen layers, and then every fold's trained part under every flip of their output."""

    def __init__(self, frozen: FrozenLayers, rests: Sequence[Network], flips: Sequence[int]) -> None:
        super().__init__(frozen.network, frozen.shape[0])
        self.frozen = frozen
        self.rests: Any = nn.ModuleList(rests)
        self.flips = flips

    def probabilities(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        views = flips_of_maps(self.frozen(images), [slot.layout for slot in self.frozen.cut.stored], self.flips)
        maps, head = mean_of([Heads(views, self.rests)])
        return F.interpolate(maps, images.shape[2:], mode="bilinear"), head


def export(member: SavedMember, target: Target, size: Size, any_size: bool, folder: Path) -> list[Graph]:
    """Write a member's graphs into `folder`, for inputs of `size` or, if `any_size` and the model allows, of any."""
    onnx_runtime()
    for package in ("onnx", "onnxscript"):
        require(package, "--onnx", "onnx onnxscript")
    flips = member.config.predict.views
    graphs: list[Graph] = []
    if member.config.backbone.stored:
        for group in stored_groups(member, target):
            file = folder / f"graph-{len(graphs)}.onnx"
            frozen, rests = group.split(size, torch.device("cpu"))
            _write(_ExportedStored(frozen, rests, flips), (group.channels, *size), False, file)
            encoder = FrozenRunner(frozen, member.config.trainer, Hardware(torch.device("cpu")))
            int8 = _write_in_int8(file, (group.channels, *size)) if "int8" in encoder.allowed else None
            graphs.append(Graph(file, len(group.states), NO_FLIP, int8))
        return graphs
    for weights in member.weights:
        graphs.append(Graph(folder / f"graph-{len(graphs)}.onnx", 1, flips))
        network, channels = whole_network(member, weights, target)
        is_free = any_size and not network.scales
        _write(_Exported(network, channels, len(size)), (channels, *size), is_free, graphs[-1].file)
    return graphs


def _write(module: nn.Module, shape: tuple[int, ...], any_size: bool, file: Path) -> None:
    free = torch.export.Dim.AUTO
    axes = {0: free, 2: free, 3: free} if any_size else {0: free}
    example = torch.zeros(2, *shape, dtype=torch.uint8)
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                module.eval(), (example,), input_names=["images"], dynamic_shapes=(axes,), dynamo=True, verbose=False
            )
    except Exception as error:
        if any_size:
            return _write(module, shape, False, file)
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise CloudsegError(f"torch cannot write this model as ONNX ({cause}). Pack it without --onnx.") from error
    assert program
    for output, name in zip(program.model.graph.outputs, ("probabilities", "head")):
        output.name = name
    for graph in (program.model.graph, *program.model.graph.subgraphs()):
        for node in graph:
            node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    file.parent.mkdir(parents=True, exist_ok=True)
    return program.save(file, external_data=False)


def _write_in_int8(file: Path, shape: tuple[int, ...]) -> Path | None:
    import onnx

    from cloudseg.runtime.int8 import in_int8

    example = (115 + 58 * drawn_image(shape)).clamp(0, 255).to(torch.uint8)
    if not (model := in_int8(onnx.load(file), {"images": example.numpy()})):
        return None
    onnx.save(model, path := file.with_stem(f"{file.stem}-int8"))
    return path


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter says a great deal, and none of it is the user's to act on."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
