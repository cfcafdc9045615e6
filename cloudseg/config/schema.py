"""The configuration's schema. Its docstrings become `help(cloudseg.train)`, and docs/configuration.md by `make docs`.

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
    """How decoded images are kept."""

    dir: str | None = key(None, path=True)
    """Where stores go: by default, `~/.cache/cloudseg`. Anything in it can be deleted between commands."""
    format: str = key("memmap", hashed=False, choices=("memmap", "lmdb", "none", "auto"))
    """`memmap`, `lmdb` or `none`. `auto`, which Airbus uses, is `memmap` if that takes under 70% of the free disk, and
    else `none`. On Kaggle the disk counts as 50 GB, whatever it reports."""
    codec: str = key("raw", hashed=False, choices=("raw", "png", "jpeg"))
    """LMDB records: `raw`, `png` or `jpeg`. Only `jpeg` is lossy, so only it enters the hash."""
    quality: int = key(95, hashed=False, least=1, most=100)
    """That of `jpeg`."""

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
    """Training on windows of the images."""

    mode: str = key("none", choices=("none", "grid", "random"))
    """`grid` or `random`, as the presets set it."""
    size: str | None = None
    """The window, which the presets make `480x480`. `DxHxW` is for [a 3-D network](volumes.md#a-3-d-network)."""
    step: int | None = key(None, least=1)
    """The step of the grid and of prediction. By default, half a window."""
    per_image: int = key(1, least=1)
    """Random crops of each image in an epoch. `tiles=random` makes it 4."""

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
    """The axes that [a volume is sliced](volumes.md#training) along."""
    neighbours: int = key(1, least=0, most=32)
    """The slices on each side that are further channels."""
    empty: float = key(0.25, least=0, most=1)
    """The share of the slices without a mask that an epoch takes."""
    scout: int = key(0, least=0, after_training=True)
    """[Predict only a box](volumes.md#predicting-only-where-something-is) of a volume: with 1 the body's, and with N
    what every Nth slice shows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axes = axes_from(self.axes)


@dataclass
class AugmentConfig(Section):
    """Random changes to the training images."""

    hflip: float = key(0.5, least=0, most=1)
    """The probability of a horizontal flip. Flips and turns that [would swap classes](training.md#flips-and-turns) are
    off unless you type them."""
    vflip: float = key(0.5, least=0, most=1)
    """The probability of a vertical flip."""
    shift: float = key(0.1, least=0, most=1)
    """The largest shift, as a share of the image. What the warp uncovers is black and unlabelled."""
    scale: float = key(0.1, least=0, most=0.9)
    """The largest change of scale, as a share."""
    rotate: float = key(20.0, least=0, most=180)
    """The largest rotation, in degrees."""
    brightness: float = key(0.0, least=0, most=1)
    """The largest offset, as a share of 255."""
    contrast: float = key(0.0, least=0, most=1)
    """The largest change of gain, as a share."""
    cutmix: float = key(0.0, least=0, most=1)
    """The share of images that get [a box from another](ensembles-and-pseudo-labels.md#cutmix)."""
    albumentations: list[Any] = key(list)
    """Transforms that run before the warp, as in `'[{name: GridDistortion, p: 0.5}]'`. `transforms` nests, and a dotted
    name is imported."""
    turn: float = key(0.0, least=0, most=1)
    """The probability of a quarter turn. It suits square tiers and tiles, since others lose their ends."""
    gamma: float = key(0.0, least=0, most=3)
    """Levels from 0 to 1 are raised to a power between 2^-gamma and 2^gamma."""
    bias: float = key(0.0, least=0, most=1)
    """The strength of a smooth shading, like an MRI's bias field. At 0.2, an edge gains or loses about a fifth."""
    dflip: float = key(0.0, least=0, most=1)
    """The probability that a patch is flipped in depth."""
    tilt: float = key(0.0, least=0, most=180)
    """The most degrees that a patch is turned out of the slices' plane. It takes voxels for cubes."""


@dataclass
class BackboneConfig(Section):
    """The encoder.

    Input is normalised with the statistics of its weights, or ImageNet's for your own model. Images that are neither
    grey nor RGB get the statistics of the training data, band by band.
    """

    name: str = "tu-resnet18.a1_in1k"
    """Any segmentation-models-pytorch encoder; `tu-` gives any timm model."""
    pretrained: bool = True
    """Whether its weights are downloaded."""
    weights: str | None = key(None, path=True)
    """Take them from a `.safetensors` or `.pth` file instead."""
    freeze: int = key(0, least=0)
    """Freeze the first stages: 3 is everything up to a stride of 8."""
    stored: int | str = key(0, least=0, word="all")
    """Compute the first stages, or `all` of the encoder, once for each image: see [stored layers](stored-layers.md)."""


@dataclass
class ModelConfig(Section):
    """The network around the encoder."""

    arch: str = "Unet"
    """Any smp architecture, `Slim`, `Light`, `Probe`, `MultiProbe`, `Guided`, `Hybrid`, [`Slim3D`,
    `Unet3D`](volumes.md#a-3-d-network), or [an import path](extending.md#a-model)."""
    args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    """Its arguments."""
    head: bool = False
    """Add a classification head."""
    init_from: str | None = key(None, path=True)
    """A run folder whose weights to start from, fold by fold."""

    @property
    def is_3d(self) -> bool:
        """Whether it is one of the built-in 3-D networks."""
        return self.arch.lower() in ("slim3d", "unet3d")

    @property
    def has_backbone(self) -> bool:
        return not is_import_path(self.arch) and self.arch.lower() != "unet3d"


@dataclass
class LossConfig(Section):
    """A weighted sum of terms."""

    bce: float = key(0.0, least=0)
    """The weight of the cross-entropy."""
    dice: float = key(0.0, least=0)
    """The weight of the Dice loss."""
    dice_on: str = key("all", choices=("all", "present"))
    """`present` takes the Dice loss on non-empty masks only."""
    smooth: float = key(0.0, least=0, most=1)
    """A share of the image added to both sides of the Dice ratio, so that a false mask costs more as it grows. It suits
    large masks, not small objects."""
    focal: float = key(0.0, least=0)
    """The weight of the focal loss."""
    gamma: float = key(2.0, least=0)
    """The focal exponent."""
    lovasz: float = key(0.0, least=0)
    """The weight of Lovász's loss."""
    scribbles: float = key(0.0, least=0)
    """The weight of [the background beyond scribbles](volumes.md#partial-labels)."""
    class_weights: Any = None
    """A number for each class, or `balanced` for `1 / ln(1.02 + share of pixels)`. They weigh every term but the
    multiclass Lovász and your own."""
    head: float = key(0.1, least=0)
    """The weight of the head's BCE."""
    auxiliary: float = key(0.4, least=0)
    """The weight that [auxiliary outputs](large-encoders.md#deep-supervision) share."""
    custom: str | None = None
    """The import path of [your own loss](extending.md#a-loss), which is added with weight 1."""
    args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    """Its arguments."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.bce or self.dice or self.focal or self.lovasz or self.custom):
            raise CloudsegError(
                "The loss has no terms. Set loss.bce, loss.dice, loss.focal, loss.lovasz or loss.custom."
            )


@dataclass
class TrainerConfig(Section):
    """The optimiser, the schedule and the hardware."""

    epochs: int | str = key(20, least=1, word="auto")
    """The last epoch is the one scored. `auto` is as many as fit [a time limit](training.md#a-time-limit)."""
    epoch_steps: int | None = key(None, least=1)
    """The most steps in an epoch. Each epoch draws its images anew."""
    batch_size: int = key(16, least=1)
    """Images in an update, over all ranks and parts."""
    lr: float = key(2e-3, least=0)
    """The peak rate."""
    encoder_lr_scale: float | None = key(None, least=0)
    """The share of that rate which the encoder's last block gets. By default, it goes [by the encoder's
    family](large-encoders.md#rates)."""
    layer_decay: float | None = key(None, least=0.01, most=1)
    """The share of the next block's rate which each earlier block gets. By default, it goes by the family too."""
    weight_decay: float = key(0.01, least=0)
    """Biases and normalisation get none."""
    optimizer: str = "adamw"
    """`adamw`, [`soap`](training.md#soap), one of timm's such as `sgd`, `lion` or `lamb`, or a class's import path."""
    optimizer_args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    """Its arguments, as in `trainer.optimizer_args.momentum=0.95`."""
    schedule: str = "cosine"
    """`cosine`, `constant`, [`hold`](training.md#a-time-limit), timm's `poly`, `step`, `multistep` or `tanh`, or the
    import path of a function from the share of steps done to the share of the rate."""
    schedule_args: dict[str, Any] = key(dict, form=Form.ARGUMENTS)
    """The arguments of timm's `create_scheduler_v2`."""
    clip: float = key(0.0, least=0)
    """The largest norm of the gradient; 0 clips nothing."""
    with_mask: float = key(0.0, least=0, most=1)
    """The share of each epoch's images or tiles that are replaced by ones with a mask, and of random crops that are
    placed over one."""
    warmup: float = key(0.05, least=0, most=1)
    """The share of steps that the rate rises for, before its cosine decay."""
    sharp_finish: float = key(0.25, least=0, most=1)
    """The share of epochs, at the end, without shift, scale, rotation or CutMix:
    [why](training.md#the-sharp-finish)."""
    head_start: int = key(0, least=0)
    """Steps on a few images before the first epoch: [a head start](training.md#a-head-start)."""
    head_start_images: int = key(64, least=1)
    """How many images that is."""
    final_stretch: float = key(0.0, least=0, most=1)
    """Further epochs on all the images once a fold is scored, as a share of `trainer.epochs`: [the final
    stretch](training.md#the-final-stretch)."""
    self_training: int = key(0, least=0)
    """The step from which [the network labels the ignored pixels](volumes.md#partial-labels)."""
    deep_supervision: int = key(0, least=0)
    """How many of the decoder's coarser maps [predict the masks too](large-encoders.md#deep-supervision)."""
    callbacks: list[str] = key(list)
    """A list of [your own callbacks](extending.md#a-callback)."""
    ema: float = key(0.0, least=0, most=0.99999)
    """The decay of a moving average of the weights, which is then what is scored and saved."""
    exclude: list[str] = key(list)
    """A list of images that are [never trained on, and are still scored](results.md#wrong-labels)."""
    sync_batchnorm: bool = False
    """BatchNorm over all ranks."""
    accumulate: int = key(1, hashed=False, least=1)
    """Split each rank's share of a batch into this many parts, to save memory."""
    gradient_checkpointing: bool = key(False, hashed=False)
    """Run each block again in the backward pass, [to save memory](large-encoders.md#memory)."""
    precision: str = key("auto", hashed=False, choices=("auto", "fp16", "bf16", "fp32"))
    """`fp16`, `bf16` or `fp32`. `auto` is bf16 from compute capability 8, fp16 below, and fp32 on a CPU."""
    cpu_bf16: bool = key(False, hashed=False)
    """Let `auto` choose bf16 on a CPU where it is faster: one with AMX, or an AMD with AVX-512 BF16."""
    backend: str = key("auto", hashed=False, choices=BACKENDS)
    """[What runs a stored transformer](stored-layers.md#back-ends) on a CPU: `torch`, `onnx`, `int8`, or the fastest
    that is accurate."""
    accelerator: str = key("auto", hashed=False, choices=("auto", "cuda", "mps", "cpu"))
    """`cuda`, `mps` or `cpu`. `auto` takes the first of those that there is; `mps` computes in fp32, on one rank."""
    devices: str = key("auto", hashed=False)
    """How many GPUs to use. `auto` is all. On a CPU it counts processes."""
    jobs: int = key(1, hashed=False, least=1, most=64)
    """How many folds [share each device](multi-gpu.md#several-folds-on-one-device) at a time."""
    strategy: str = key("auto", hashed=False, choices=("auto", "ddp"))
    """`ddp` uses all devices for each fold, even when there are several folds."""
    resident: bool | None = key(None, hashed=False)
    """Whether the store is kept on the GPU. By default, it is if it fits."""
    cuda_graph: bool | None = key(None, hashed=False)
    """Whether [the step is replayed as a CUDA graph](training.md#the-step-on-a-gpu). By default, it is for cloudseg's
    own models."""
    compile: bool = key(False, hashed=False)
    """Use `torch.compile`."""
    max_minutes: float | None = key(None, hashed=False, least=0)
    """Save and stop after this long. It is hashed with `trainer.epochs=auto`."""
    pause_minutes: float | None = key(None, hashed=False, least=0)
    """Save and stop after this long, with no schedule made to fit: for [a run that spans
    notebooks](training.md#kaggles-twelve-hours)."""
    save_seconds: float = key(60.0, hashed=False, least=0)
    """The most time between checkpoints."""
    validate_every: int = key(1, hashed=False, least=1)
    """Score the held-out fold after every this many epochs, and after the last."""
    tensorboard: bool = key(False, hashed=False)
    """Log to TensorBoard, beside any other tracker."""
    tracker: str | None = key(None, hashed=False, choices=("tensorboard", "mlflow", "wandb"))
    """Also [log to](training.md#trackers) `tensorboard`, `mlflow` or `wandb`."""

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
    """How images are predicted. A run that differs from another only in these keys takes its weights."""

    flips: bool = key(False, after_training=True)
    """Average four flips, for out-of-fold and test predictions alike."""
    vflip: bool = key(True, after_training=True)
    """`false` leaves `predict.flips` the horizontal flip alone."""
    turns: bool = key(False, after_training=True)
    """Average all eight flips and quarter turns. Stored layers get the four flips."""
    submit: bool = key(True, hashed=False)
    """`false` leaves the test images alone, and writes no submission."""
    slide: bool | None = key(None, after_training=True)
    """Whether a larger image is predicted [at the training scale](scenes.md#images-of-another-size). By default, each
    is judged."""
    any_values: bool = key(False, hashed=False)
    """Also predict images whose values [seem to be in another
    unit](predicting.md#images-that-are-unlike-the-training-images)."""
    scales: list[float] = key(list, after_training=True)
    """Average [views at these scales](large-encoders.md#views-at-several-scales), as in `[0.8,1,1.25]`."""
    max_minutes: float | None = key(None, hashed=False, least=0.01)
    """[A limit on the time to predict](auto.md#a-limit-on-prediction-time), which `experiment=auto` plans for."""
    cases: int | None = key(None, hashed=False, least=1)
    """The cases that have to be predicted in that time. By default, the test cases."""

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
    """How probabilities become masks. A run that differs only in these keys, or in `metric`, takes the weights too."""

    gate: str = key("auto", choices=("auto", "peak", "head", "none"), after_training=True)
    """What decides presence: `peak`, `head` or `none`. `auto` averages the peak with the head, if there is one."""
    peak_share: float = key(0.01, least=1e-6, most=1, after_training=True)
    """The peak is the mean of this share of the highest probabilities."""
    relative: bool = key(False, after_training=True)
    """Make each threshold [a share of the class's presence score](comparing-and-tuning.md#the-decision-rule) in that
    image. For `task=multilabel`."""
    parts: bool = key(False, after_training=True)
    """Also fit whether to fill holes, and to drop parts under a share of the largest, up to keeping that alone. For
    `task=multilabel`."""
    caution: float = key(0.0, least=0, after_training=True)
    """Keep each step of the fitted rule only if it gains this many standard errors over 0.5 and no gate. 1.5 suits few
    held-out images."""
    one_object: bool = key(False, after_training=True)
    """Where objects are counted, a class's whole mask is one object. For `task=multilabel`, with or without
    `rule.relative` and `rule.parts`."""
    overlaps: bool = key(False, after_training=True)
    """Predicted objects may [share pixels](objects.md#overlaps). For `task=objects`."""
    confidence: bool = key(False, after_training=True)
    """Objects are dropped by [their confidence](objects.md#confidences), and not by their size. For `task=instances`;
    `auto` sets it, and volumes always have it."""
    at_least_one: bool = key(False, after_training=True)
    """Give every image a class. It is used only if all the images fitted on have one, and it helps on them."""
    skip_black: bool = key(False, after_training=True)
    """Predict nothing on solid black areas."""


@dataclass
class ExportConfig(Section):
    """The files of `cloudseg export`."""

    format: str = key("png", hashed=False, choices=("png", "jpeg"))
    """What `export` writes: `png` or `jpeg`."""
    quality: int = key(95, hashed=False, least=1, most=100)
    """That of `jpeg`."""


@dataclass
class Config(Section):
    """The main keys."""

    data: DataConfig = key(DataConfig)
    resize: str = "native"
    """The size to train at: `HxW`, `native`, or [a scale or a pixel
    spacing](images-and-labels.md#sizes-scales-and-pixel-spacing), as `0.5x` or `0.8mm`; for volumes also `3x0.8x0.8mm`.
    `prepare` also takes `all`."""
    tiers: list[str] = key(list, hashed=False)
    """The sizes that `resize=all`, `bench` and the report use."""
    downsample: str = "area"
    """[The method that resizes](images-and-labels.md#downsample-methods): `stride`, `nearest`, `area`, `linear`,
    `cubic`, `lanczos`, `dct`, or [an import path](extending.md#a-downsample-method)."""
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
    """[What is predicted](competitions.md#tasks): `multilabel`, `multiclass`, `instances` or `objects`."""
    metric: str = key("dice", after_training=True)
    """[What is scored](competitions.md#metrics), and what the rule is fitted for."""
    export: ExportConfig = key(ExportConfig)
    folds: int = key(5, hashed=False, least=2)
    """How many folds to split into."""
    fold: str = key("0", hashed=False)
    """The fold to train, or `all`. `full` makes [a run of its
    own](ensembles-and-pseudo-labels.md#training-on-every-image) from every image."""
    max_held_out: int | None = key(None, hashed=False, least=1)
    """The most cases of one fold that are scored. The rest of that fold is not used."""
    seed: int = key(0, least=0)
    """Decides initialisation, order and augmentation. It does not move the folds."""
    name: str | None = key(None, hashed=False, form=Form.TEXT)
    """A [label](comparing-and-tuning.md#the-leaderboard) for the run."""
    report: bool | None = key(None, hashed=False)
    """Whether each run gets [a report](results.md#the-report). By default, a lone run does."""
    output: str = key("runs", path=True)
    """Where runs, reports, contact sheets and exports go."""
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
