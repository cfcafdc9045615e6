"""The configuration's schema. docs/configuration.md says what each key does.

The defaults here are the only ones. `conf/` holds presets, which a command chooses by name.
"""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.keys import Form, Section, key, section_from, settings
from cloudseg.config.limits import FIXED_INPUTS, OF_PARTIAL_LABELS, OF_SCALES, enforce
from cloudseg.config.value_forms import axes_from
from cloudseg.geometry.flips import ALL_FLIPS, FLIPS_AND_TURNS, HORIZONTAL_FLIPS, NO_FLIP
from cloudseg.geometry.resize import METHODS, Size, Tier, parse_size
from cloudseg.system.errors import Advice, CloudsegError, unknown
from cloudseg.system.plugins import is_import_path
from cloudseg.tasks import TASKS

_MOST_MINUTES = 1_000_000
_STRETCH_RATE = 0.3
BACKENDS = ("auto", "torch", "onnx", "int8")
CACHE_DIR = Advice("cache.dir", "FOLDER")
SKIP_BAD = Advice("data.skip_bad", "true")
OBJECT_METRICS = ("object_ap", "object_f2", "mask_ap", "panoptic", "matched_f1")
"""The built-in metrics that count objects. The labels are read before any metric is made, so this says it early."""


VOLUME_METRICS = ("volume_dice", "surface_dice", "hausdorff95", "uw_madison", "vesuvius_surface")


def needs_volumes(metric: str) -> bool:
    return metric.partition(":")[0] in VOLUME_METRICS


def is_of_objects(metric: str) -> bool:
    return metric.partition(":")[0] in OBJECT_METRICS


def counts_objects(metric: str) -> bool:
    """A user's own metric may count objects, and is not imported here to find out."""
    return is_of_objects(metric) or is_import_path(metric.partition(":")[0])


@dataclass
class CacheConfig(Section):
    dir: str | None = key(None, path=True)
    format: str = key("memmap", hashed=False, choices=("memmap", "lmdb", "none", "auto"))
    codec: str = key("raw", hashed=False, choices=("raw", "png", "jpeg"))
    quality: int = key(95, hashed=False, least=1, most=100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.codec != "raw" and self.format != "lmdb":
            raise CloudsegError(f"cache.codec={self.codec} needs cache.format=lmdb.")

    @property
    def folder(self) -> Path:
        default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cloudseg")
        return Path(self.dir or default).expanduser()


@dataclass
class TilesConfig(Section):
    mode: str = key("none", choices=("none", "grid", "random"))
    size: str | None = None
    step: int | None = key(None, least=1)
    per_image: int = key(1, least=1)

    @property
    def window(self) -> Size:
        """It has three axes for a 3-D network."""
        return parse_size(self.size, "tiles.size", axes=3 if self.is_3d else 2)

    @property
    def is_3d(self) -> bool:
        return str(self.size).lower().count("x") == 2

    @property
    def axes(self) -> int:
        """How many axes the network's input has."""
        return 2 if self.mode == "none" else len(self.window)


@dataclass
class SlicesConfig(Section):
    """How volumes are cut for the network."""

    axes: Any = key(lambda: [0])
    neighbours: int = key(1, least=0, most=32)
    empty: float = key(0.25, least=0, most=1)
    scout: int = key(0, least=0, after_training=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axes = axes_from(self.axes)


@dataclass
class AugmentConfig(Section):
    hflip: float = key(0.5, least=0, most=1)
    vflip: float = key(0.5, least=0, most=1)
    shift: float = key(0.1, least=0, most=1)
    scale: float = key(0.1, least=0, most=0.9)
    rotate: float = key(20.0, least=0, most=180)
    brightness: float = key(0.0, least=0, most=1)
    contrast: float = key(0.0, least=0, most=1)
    cutmix: float = key(0.0, least=0, most=1)
    albumentations: list[Any] = key(list)
    turn: float = key(0.0, least=0, most=1)
    gamma: float = key(0.0, least=0, most=3)
    bias: float = key(0.0, least=0, most=1)
    dflip: float = key(0.0, least=0, most=1)
    tilt: float = key(0.0, least=0, most=180)


@dataclass
class BackboneConfig(Section):
    name: str = "tu-resnet18.a1_in1k"
    pretrained: bool = True
    weights: str | None = key(None, path=True)
    freeze: int = key(0, least=0)
    stored: int | str = key(0, least=0, word="all")


@dataclass
class ModelConfig(Section):
    arch: str = "Unet"
    args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    head: bool = False
    init_from: str | None = key(None, path=True)

    @property
    def is_3d(self) -> bool:
        """Whether it is one of the built-in 3-D networks."""
        return self.arch.lower() in ("slim3d", "unet3d")

    @property
    def has_backbone(self) -> bool:
        return not is_import_path(self.arch) and self.arch.lower() != "unet3d"


@dataclass
class LossConfig(Section):
    bce: float = key(0.0, least=0)
    dice: float = key(0.0, least=0)
    dice_on: str = key("all", choices=("all", "present"))
    smooth: float = key(0.0, least=0, most=1)
    focal: float = key(0.0, least=0)
    gamma: float = key(2.0, least=0)
    lovasz: float = key(0.0, least=0)
    scribbles: float = key(0.0, least=0)
    class_weights: Any = None
    head: float = key(0.1, least=0)
    auxiliary: float = key(0.4, least=0)
    custom: str | None = None
    args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.bce or self.dice or self.focal or self.lovasz or self.custom):
            raise CloudsegError(
                "The loss has no terms. Set loss.bce, loss.dice, loss.focal, loss.lovasz or loss.custom."
            )


@dataclass
class TrainerConfig(Section):
    epochs: int | str = key(20, least=1, word="auto")
    epoch_steps: int | None = key(None, least=1)
    batch_size: int = key(16, least=1)
    lr: float = key(2e-3, least=0)
    encoder_lr_scale: float | None = key(None, least=0)
    layer_decay: float | None = key(None, least=0.01, most=1)
    weight_decay: float = key(0.01, least=0)
    optimizer: str = "adamw"
    optimizer_args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    schedule: str = "cosine"
    schedule_args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    clip: float = key(0.0, least=0)
    with_mask: float = key(0.0, least=0, most=1)
    warmup: float = key(0.05, least=0, most=1)
    sharp_finish: float = key(0.25, least=0, most=1)
    head_start: int = key(0, least=0)
    head_start_images: int = key(64, least=1)
    final_stretch: float = key(0.0, least=0, most=1)
    self_training: int = key(0, least=0)
    deep_supervision: int = key(0, least=0)
    callbacks: list[str] = key(list)
    ema: float = key(0.0, least=0, most=0.99999)
    exclude: list[str] = key(list)
    sync_batchnorm: bool = False
    accumulate: int = key(1, hashed=False, least=1)
    gradient_checkpointing: bool = key(False, hashed=False)
    precision: str = key("auto", hashed=False, choices=("auto", "fp16", "bf16", "fp32"))
    cpu_bf16: bool = key(False, hashed=False)
    backend: str = key("auto", hashed=False, choices=BACKENDS)
    accelerator: str = key("auto", hashed=False, choices=("auto", "cuda", "mps", "cpu"))
    devices: str = key("auto", hashed=False)
    jobs: int = key(1, hashed=False, least=1, most=64)
    strategy: str = key("auto", hashed=False, choices=("auto", "ddp"))
    resident: bool | None = key(None, hashed=False)
    cuda_graph: bool | None = key(None, hashed=False)
    compile: bool = key(False, hashed=False)
    max_minutes: float | None = key(None, hashed=False, least=0)
    pause_minutes: float | None = key(None, hashed=False, least=0)
    save_seconds: float = key(60.0, hashed=False, least=0)
    validate_every: int = key(1, hashed=False, least=1)
    tensorboard: bool = key(False, hashed=False)
    tracker: str | None = key(None, hashed=False, choices=("tensorboard", "mlflow", "wandb"))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.exclude = sorted(set(map(str, self.exclude)))
        if self.devices != "auto" and not (self.devices.isdecimal() and int(self.devices) > 0):
            raise CloudsegError(f"trainer.devices must be 'auto' or a number from 1; got {self.devices}.")
        if self.epochs == "auto" and not 0 < (self.max_minutes or 0) <= _MOST_MINUTES:
            raise CloudsegError(
                "trainer.epochs=auto fills a time limit. Add trainer.max_minutes=N, with N above 0 and at most "
                f"{_MOST_MINUTES:,}."
            )

    def on_any_machine(self, precision: str = "auto") -> "TrainerConfig":
        """These settings on any device, in `precision`. fp32 stays: every device has it, and a model may need it."""
        return replace(self, accelerator="auto", precision="fp32" if self.precision == "fp32" else precision)

    @property
    def allowed_backends(self) -> list[str]:
        """What may run a frozen transformer on a CPU. Whoever names a precision gets torch, which computes in it."""
        if self.backend == "auto":
            return ["int8", "onnx", "torch"] if self.precision == "auto" else ["torch"]
        return ["torch"] if self.backend == "torch" else [self.backend, "torch"]

    @property
    def epoch_count(self) -> int:
        """`epochs`, once a number has taken the place of `auto`."""
        assert isinstance(self.epochs, int)
        return self.epochs

    @property
    def for_the_stretch(self) -> "TrainerConfig":
        """The settings of the final stretch: a few more epochs, at a lower rate that falls to zero."""
        return replace(
            self,
            epochs=max(1, round(self.final_stretch * self.epoch_count)),
            lr=_STRETCH_RATE * self.lr,
            schedule="cosine",
            schedule_args={},
            head_start=0,
            self_training=min(self.self_training, 1),
            warmup=0.1,
            validate_every=self.epoch_count + 1,
        )

    def is_sharp(self, epoch: int) -> bool:
        """Whether an epoch, counted from 0, is one of the last few, which have no warp."""
        return epoch + 0.5 >= self.epoch_count * (1 - self.sharp_finish)


@dataclass
class PredictConfig(Section):
    flips: bool = key(False, after_training=True)
    vflip: bool = key(True, after_training=True)
    turns: bool = key(False, after_training=True)
    submit: bool = key(True, hashed=False)
    slide: bool | None = key(None, after_training=True)
    any_values: bool = key(False, hashed=False)
    scales: list[float] = key(list, after_training=True)
    max_minutes: float | None = key(None, hashed=False, least=0.01)
    cases: int | None = key(None, hashed=False, least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0.25 <= each <= 4 for each in self.scales):
            raise CloudsegError(f"predict.scales lie from 0.25 to 4, as in [0.8,1,1.25]; got {self.scales}.")

    @property
    def views(self) -> tuple[int, ...]:
        """The flips that are averaged, as positions in `FLIPS`."""
        if self.turns:
            return FLIPS_AND_TURNS
        if not self.flips:
            return NO_FLIP
        return ALL_FLIPS if self.vflip else HORIZONTAL_FLIPS


@dataclass
class RuleConfig(Section):
    gate: str = key("auto", choices=("auto", "peak", "head", "none"), after_training=True)
    peak_share: float = key(0.01, least=1e-6, most=1, after_training=True)
    relative: bool = key(False, after_training=True)
    parts: bool = key(False, after_training=True)
    caution: float = key(0.0, least=0, after_training=True)
    one_object: bool = key(False, after_training=True)
    overlaps: bool = key(False, after_training=True)
    confidence: bool = key(False, after_training=True)
    at_least_one: bool = key(False, after_training=True)
    skip_black: bool = key(False, after_training=True)


@dataclass
class ExportConfig(Section):
    format: str = key("png", hashed=False, choices=("png", "jpeg"))
    quality: int = key(95, hashed=False, least=1, most=100)


@dataclass
class Config(Section):
    data: DataConfig = key(DataConfig)
    resize: str = "native"
    tiers: list[str] = key(list, hashed=False)
    downsample: str = "area"
    cache: CacheConfig = key(CacheConfig)
    tiles: TilesConfig = key(TilesConfig)
    slices: SlicesConfig = key(SlicesConfig)
    augment: AugmentConfig = key(AugmentConfig)
    backbone: BackboneConfig = key(BackboneConfig)
    model: ModelConfig = key(ModelConfig)
    loss: LossConfig = key(lambda: LossConfig(bce=1.0))
    trainer: TrainerConfig = key(TrainerConfig)
    predict: PredictConfig = key(PredictConfig)
    rule: RuleConfig = key(RuleConfig)
    task: str = key("multilabel", choices=TASKS)
    metric: str = key("dice", after_training=True)
    export: ExportConfig = key(ExportConfig)
    folds: int = key(5, hashed=False, least=2)
    fold: str = key("0", hashed=False)
    max_held_out: int | None = key(None, hashed=False, least=1)
    seed: int = key(0, least=0)
    name: str | None = key(None, hashed=False, form=Form.TEXT)
    report: bool | None = key(None, hashed=False)
    output: str = key("runs", path=True)
    typed: list[str] = field(default_factory=list, compare=False, metadata={"derived": True})
    """The keys that the user typed, as opposed to those that a preset or a plan set."""
    resumes: str | None = key(None, derived=True)
    """The folder of the run that `--resume` goes on with."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.data = replace(self.data, task=self.task, objects=counts_objects(self.metric))
        if self.downsample not in METHODS and not is_import_path(self.downsample):
            raise unknown("downsample", self.downsample, [*METHODS, "or your own as module.Class"])
        if self.fold not in ("all", "full") and not self.fold.isdecimal():
            raise CloudsegError(f"fold must be 'all', 'full' or a number from 0; got {self.fold}.")
        if self.max_held_out and not self.fold.isdecimal():
            raise CloudsegError(f"max_held_out is for one fold, and this is fold={self.fold}. Remove one of them.")
        if self.rule.gate == "head" and not self.model.head:
            raise CloudsegError("rule.gate=head needs a classification head. Add model.head=true.")
        enforce([FIXED_INPUTS, *OF_PARTIAL_LABELS, *OF_SCALES, *self.data.target.task.limits], self)

    @property
    def tier(self) -> Tier:
        return Tier.parse(self.resize, self.downsample)

    def with_epochs(self, epochs: int) -> "Config":
        return replace(self, trainer=replace(self.trainer, epochs=epochs))

    def with_backend(self, backend: str) -> "Config":
        return (
            self if backend == self.trainer.backend else replace(self, trainer=replace(self.trainer, backend=backend))
        )

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        del values["resumes"], values["typed"]
        values["data"] = {name: values["data"][name] for name in settings(self.data)}
        return values

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Config":
        """The inverse of `to_dict`. Text stays as it is: a path may hold `${x}`, which OmegaConf would resolve."""
        return section_from(Config, values)
