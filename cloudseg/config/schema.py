"""The configuration's schema. docs/configuration.md says what each key does.

A default here is the key's *neutral value*: it stays out of a run's hash, so it must never change. To change
what users get by default, edit `conf/`.
"""

import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cloudseg.config.keys import Section, key, section_from
from cloudseg.geometry.resize import METHODS, Size, Tier, parse_size, parse_tier
from cloudseg.system.errors import CloudsegError, unknown
from cloudseg.system.plugins import is_import_path


@dataclass
class DataConfig(Section):
    """Where the data is and how to read it. The hash covers what was read, so few of these are in it."""

    name: str = key("generic", hashed=False)
    root: str | None = key(None, path=True)
    search: list[str] = key(list, hashed=False)
    kaggle: str | None = key(None, hashed=False)
    headers: list[Any] = key(list, hashed=False)
    source: str | None = key(None, hashed=False)
    labels: str | None = key(None, path=True)
    images: str | None = key(None, path=True)
    masks: str | None = key(None, path=True)
    test_images: str | None = key(None, path=True)
    sample: str | None = key(None, path=True)
    folds_file: str | None = key(None, path=True)
    pattern: str | None = key(None, hashed=False)
    id_column: str | None = key(None, hashed=False)
    class_column: str | None = key(None, hashed=False)
    rle_column: str | None = key(None, hashed=False)
    group_column: str | None = key(None, hashed=False)
    group_pattern: str | None = key(None, hashed=False)
    classes: list[str] | None = key(None, hashed=False)
    order: str = key("auto", hashed=False, choices=("auto", "columns", "rows"))
    label_size: str | None = key(None, hashed=False)
    unlisted: str = key("auto", hashed=False, choices=("auto", "empty", "skip"))
    skip_bad: bool = key(False, hashed=False)
    known_bad: list[str] = key(list, hashed=False)
    trust_long_cells: bool = key(False, hashed=False)
    demo_images: int = key(0, hashed=False, least=0)
    demo_size: str | None = key(None, hashed=False)
    white_level: int | None = key(None, least=1, most=65535)
    frames: int = key(1, least=1, most=128)
    frame_target: str = key("centre", choices=("centre", "last"))
    submission_size: str = "native"

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            groups = re.compile(self.group_pattern or "()").groups
        except re.error:
            groups = 0
        if not groups:
            raise CloudsegError(
                f"data.group_pattern must be a regular expression with the group in brackets; got {self.group_pattern}."
            )

    @property
    def scoring_size(self) -> Size | None:
        return parse_tier(self.submission_size, "data.submission_size")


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
        return parse_size(self.size, "tiles.size")


@dataclass
class AugmentConfig(Section):
    hflip: float = key(0.5, least=0, most=1)
    vflip: float = key(0.5, least=0, most=1)
    shift: float = key(0.1, least=0, most=1)
    scale: float = key(0.1, least=0, most=0.9)
    rotate: float = key(20.0, least=0, most=180)
    brightness: float = key(0.0, least=0, most=1)
    contrast: float = key(0.0, least=0, most=1)
    albumentations: list[Any] = key(list)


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
    args: dict[str, Any] = key(dict)
    head: bool = False
    init_from: str | None = key(None, path=True)


@dataclass
class LossConfig(Section):
    bce: float = key(0.0, least=0)
    dice: float = key(0.0, least=0)
    dice_on: str = key("all", choices=("all", "present"))
    smooth: float = key(0.0, least=0, most=1)
    focal: float = key(0.0, least=0)
    gamma: float = key(2.0, least=0)
    head: float = key(0.1, least=0)
    custom: str | None = None
    args: dict[str, Any] = key(dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.bce or self.dice or self.focal or self.custom):
            raise CloudsegError("The loss has no terms. Set loss.bce, loss.dice, loss.focal or loss.custom.")


@dataclass
class TrainerConfig(Section):
    epochs: int | str = key(20, least=1, word="auto")
    batch_size: int = key(16, least=1)
    lr: float = key(1e-3, least=0)
    encoder_lr_scale: float = key(1.0, least=0)
    weight_decay: float = key(0.01, least=0)
    warmup: float = key(0.05, least=0, most=1)
    sharp_finish: float = key(0.0, least=0, most=1)
    ema: float = key(0.0, least=0, most=0.99999)
    sync_batchnorm: bool = False
    accumulate: int = key(1, hashed=False, least=1)
    precision: str = key("auto", hashed=False, choices=("auto", "fp16", "bf16", "fp32"))
    cpu_bf16: bool = key(False, hashed=False)
    accelerator: str = key("auto", hashed=False, choices=("auto", "cuda", "mps", "cpu"))
    devices: str = key("auto", hashed=False)
    jobs: int = key(1, hashed=False, least=1, most=64)
    strategy: str = key("auto", hashed=False, choices=("auto", "ddp"))
    resident: bool | None = key(None, hashed=False)
    cuda_graph: bool | None = key(None, hashed=False)
    compile: bool = key(False, hashed=False)
    max_minutes: float | None = key(None, hashed=False, least=0)
    save_seconds: float = key(60.0, hashed=False, least=0)
    validate_every: int = key(1, hashed=False, least=1)
    tensorboard: bool = key(False, hashed=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.devices != "auto" and not (self.devices.isdecimal() and int(self.devices) > 0):
            raise CloudsegError(f"trainer.devices must be 'auto' or a number from 1; got {self.devices}.")
        if self.epochs == "auto" and not self.max_minutes:
            raise CloudsegError("trainer.epochs=auto fills a time limit. Add trainer.max_minutes=N, with N above 0.")

    @property
    def epoch_count(self) -> int:
        """`epochs`, once a number has taken the place of `auto`."""
        assert isinstance(self.epochs, int)
        return self.epochs


@dataclass
class PredictConfig(Section):
    flips: bool = False


@dataclass
class RuleConfig(Section):
    gate: str = key("auto", choices=("auto", "peak", "head", "none"))
    peak_share: float = key(0.01, least=1e-6, most=1)
    at_least_one: bool = False
    skip_black: bool = False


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
    augment: AugmentConfig = key(AugmentConfig)
    backbone: BackboneConfig = key(BackboneConfig)
    model: ModelConfig = key(ModelConfig)
    loss: LossConfig = key(lambda: LossConfig(bce=1.0))
    trainer: TrainerConfig = key(TrainerConfig)
    predict: PredictConfig = key(PredictConfig)
    rule: RuleConfig = key(RuleConfig)
    metric: str = "dice"
    export: ExportConfig = key(ExportConfig)
    folds: int = key(5, hashed=False, least=2)
    fold: str = key("0", hashed=False)
    seed: int = key(0, least=0)
    output: str = key("runs", path=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.downsample not in METHODS and not is_import_path(self.downsample):
            raise unknown("downsample", self.downsample, [*METHODS, "or your own as module.Class"])
        if self.fold != "all" and not self.fold.isdecimal():
            raise CloudsegError(f"fold must be 'all' or a number from 0; got {self.fold}.")
        if self.rule.gate == "head" and not self.model.head:
            raise CloudsegError("rule.gate=head needs a classification head. Add model.head=true.")
        if self.backbone.stored and self.tiles.mode == "random":
            raise CloudsegError(
                "backbone.stored needs the same inputs in every epoch, and tiles=random draws new ones. "
                "Use tiles=grid, or backbone.stored=0."
            )

    @property
    def tier(self) -> Tier:
        return Tier(parse_tier(self.resize), self.downsample)

    def with_epochs(self, epochs: int) -> "Config":
        return replace(self, trainer=replace(self.trainer, epochs=epochs))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Config":
        """The inverse of `to_dict`. Text stays as it is: a path may hold `${x}`, which OmegaConf would resolve."""
        return section_from(Config, values)
