"""What a fold trains on: pixels, or the stored output of frozen layers. The loop is the same for both."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.stores.store import Store
from cloudseg.features.inputs import StoredInputs
from cloudseg.geometry.resize import Size
from cloudseg.inference.torch_backend import Forward, PixelForward
from cloudseg.loading.loader import Loader
from cloudseg.loading.training import training_loader
from cloudseg.models import surgery
from cloudseg.models.network import Network
from cloudseg.runs.fold import Fold
from cloudseg.runs.folder import RunFolder
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.console import byte_size
from cloudseg.system.errors import warn

_BYTES_FOR_A_MASK_PIXEL = 32
"""Float masks in the loader's queue, the logits, and the loss's terms with their gradients."""
_MASK_BYTES = 2e9


class Inputs(Protocol):
    """One kind of input, for a whole network that is on the CPU. Making it builds whatever is computed once."""

    hardware: Hardware
    network: Network
    """The part of the network that is trained."""
    feature_seconds: float
    """How long any features took to compute."""
    computes_features: ClassVar[bool]
    """Whether an encoder runs once over all the images, with its real weights, before any training."""

    def __init__(
        self, config: Config, network: Network, store: Store, hardware: Hardware, interrupted: Callable[[], bool]
    ) -> None: ...

    @staticmethod
    def warn_of_settings(config: Config, target: Target, size: Size) -> None:
        """Warn of settings that do not suit this kind of input, before any work is done."""

    def loader(self, store: Store, seed: int) -> Loader:
        """The training batches of some of the images. `seed` is the fold's."""

    def forward(self, network: Network) -> Forward:
        """What predicts with the network in training, or with its moving average."""

    def prepare(self, added: Sequence[Store]) -> None:
        """Do now whatever is done once for the images of `data.extra` and `data.pseudo`."""

    def lend(self) -> None:
        """Leave what was computed for a trial's images, so that it is not computed again along with the others."""

    def record(self, run: RunFolder, fold: Fold) -> None:
        """Write into the run folder whatever prediction needs besides the trained weights."""


class PixelInputs:
    """Images, through the whole network."""

    computes_features: ClassVar[bool] = False
    feature_seconds = 0.0

    def __init__(
        self, config: Config, network: Network, store: Store, hardware: Hardware, interrupted: Callable[[], bool]
    ) -> None:
        self.config = config
        self.hardware = hardware
        self.network = network
        surgery.freeze_as_configured(network, config, store)

    @staticmethod
    def warn_of_settings(config: Config, target: Target, size: Size) -> None:
        classes = len(target.classes)
        needed = config.trainer.batch_size * classes * math.prod(size) * _BYTES_FOR_A_MASK_PIXEL
        if classes > 8 and needed > _MASK_BYTES:
            warn(
                f"With {classes} classes, a batch's masks and losses take about {byte_size(needed)} of memory. If that "
                f"is too much, lower {'resize' if config.tiles.mode == 'none' else 'tiles.size'}, or set "
                f"trainer.batch_size={max(1, int(config.trainer.batch_size * _MASK_BYTES / needed))}."
            )

    def loader(self, store: Store, seed: int) -> Loader:
        return training_loader(self.config, store, seed, self.hardware.device, self.network.normalisation)

    def forward(self, network: Network) -> Forward:
        return PixelForward([network], self.hardware)

    def prepare(self, added: Sequence[Store]) -> None:
        """Pixels need nothing but their stores."""

    def lend(self) -> None:
        """Nothing was computed."""

    def record(self, run: RunFolder, fold: Fold) -> None:
        """The trained weights are the whole network."""


def kind_of_inputs(config: Config) -> type[Inputs]:
    return StoredInputs if config.backbone.stored else PixelInputs


def inputs_for(
    config: Config, network: Network, store: Store, hardware: Hardware, interrupted: Callable[[], bool] = lambda: False
) -> Inputs:
    """The inputs that a configuration asks for. If `interrupted` says so, a long build ends with `Interrupted`."""
    return kind_of_inputs(config)(config, network, store, hardware, interrupted)
