"""Timing each stage of training on the user's own data and settings, to say what holds an epoch back."""

import gc
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, cycle, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cloudseg.config.schema import CACHE_DIR, Config
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import Source, open_source
from cloudseg.data.stores.placement import raw_bytes, without_auto
from cloudseg.data.stores.prepare import store_for
from cloudseg.data.stores.store import Store
from cloudseg.experiments.speed import each_takes
from cloudseg.features.store import forget_features
from cloudseg.geometry.resize import Tier
from cloudseg.geometry.tiles import WHOLE
from cloudseg.loading.augment import NONE
from cloudseg.loading.loader import Loader
from cloudseg.loading.training import training_items
from cloudseg.models.build import build_for
from cloudseg.runtime.hardware import Hardware, cpu_has_bf16, memory_advice
from cloudseg.runtime.ranks import Ranks
from cloudseg.system.console import byte_size, duration, say, table
from cloudseg.system.files import advising, writing
from cloudseg.system.plugins import is_import_path
from cloudseg.system.threads import cores
from cloudseg.training.feed import Feed
from cloudseg.training.fold import make_state
from cloudseg.training.inputs import Inputs, inputs_for
from cloudseg.training.loop import train_step
from cloudseg.training.state import Schedule

_SAMPLE = 64
_STAGE_SECONDS = 1.5
_MODEL_SECONDS = 8.0


@dataclass(frozen=True)
class Costs:
    """Seconds for one item in each epoch. The disk costs nothing once the page cache holds the data."""

    disk: float
    loader: float
    model: float
    on_gpu: bool
    can_compile: bool = False

    @property
    def bound(self) -> str:
        stages = {"model": self.model, "CPU": self.loader, "disk": self.disk}
        return max(stages, key=lambda name: stages[name])

    @property
    def total(self) -> float:
        """A GPU works while the CPU loads. Without one, the two take turns."""
        return max(self.disk, max(self.loader, self.model) if self.on_gpu else self.loader + self.model)


def advice(costs: Costs, config: Config, precision: str) -> str:
    """The settings that would help most."""
    if costs.bound == "disk":
        return "Move cache.dir to a local SSD, or make the store fit in memory: a smaller resize, or cache.codec=jpeg."
    if costs.bound == "CPU":
        if config.cache.format == "none" or config.cache.codec != "raw":
            return "Images are decoded in every epoch. Use cache.format=memmap cache.codec=raw."
        if config.augment.albumentations:
            return "albumentations runs on the CPU. Use augment=default, which is one warp."
        return "Use a smaller resize, or keep the store on the GPU with trainer.resident=true."
    options = ["a smaller resize"]
    if not config.backbone.stored:
        if config.model.arch not in ("Light", "Probe"):
            options.append("model=light")
        if config.backbone.freeze < 3 and config.backbone.pretrained:
            options.append("backbone.freeze=3")
        options.append("experiment=instant")
    if costs.on_gpu:
        if precision == "fp32":
            options.append("trainer.precision=auto")
        if costs.can_compile and not config.trainer.compile:
            options.append("trainer.compile=true")
    else:
        if precision == "fp32" and cpu_has_bf16():
            options.append("trainer.cpu_bf16=true")
        options.append("a GPU")
    return f"Faster loading would not help. Try {', or '.join(options)}."


def bench(config: Config) -> None:
    source = open_source(discover(config.data), "train", config.cache.folder)
    source.kind.check_command("bench")
    hardware = Hardware.of(config.trainer)
    whole = store_for(source, config.tier, replace(config.cache, format="none", codec="raw"))
    config = replace(config, cache=without_auto(source, [config.tier], config.cache))
    backbone = "" if is_import_path(config.model.arch) else f" on {config.backbone.name}"
    say(f"Timing {config.model.arch}{backbone} at {config.tier}: {hardware}, {cores()} cores")
    once, bytes_a_second = _preparing(source, config.tier)
    stored = config.cache.format != "none"
    if stored:
        with advising("Name it with ", CACHE_DIR, ", or use cache.format=none."), writing(config.cache.folder):
            config.cache.folder.mkdir(parents=True, exist_ok=True)
    scratch_folder = TemporaryDirectory(dir=config.cache.folder if stored else None, ignore_cleanup_errors=True)
    with scratch_folder as scratch, memory_advice(config.trainer):
        # A small store of the same kind, on the same disk: the whole one could take many minutes to build.
        trial = replace(config, cache=replace(config.cache, dir=scratch)).with_epochs(1)
        sample = store_for(source.sample(_SAMPLE), config.tier, trial.cache)
        if files := list(Path(scratch).glob("*/records.*")):
            epoch_bytes = files[0].stat().st_size * len(whole) / len(sample)
            bytes_a_second = _cold_read(files)
        else:
            epoch_bytes = bytes_a_second * once.get("read", 0) * len(whole)
        network = build_for(config, sample.channels, sample.target, pretrained=False)
        inputs = inputs_for(trial, network, sample, hardware)
        every_epoch = _training(sample, trial, inputs)
        encoding = inputs.feature_seconds / len(sample)
        del sample, inputs  # Windows cannot delete a file that is still mapped.
        forget_features()
        gc.collect()

    items = round(len(training_items(config, whole)) * (1 - 1 / config.folds))
    disk = 0 if epoch_bytes < _memory() / 2 else epoch_bytes / bytes_a_second / len(training_items(config, whole))
    loader = every_epoch["gather"] + every_epoch["transfer"] + every_epoch["augment"]
    costs = Costs(disk, loader, every_epoch["model step"], hardware.device.type != "cpu", hardware.can_compile)
    rows = [[name, "once" if stored else "within gather", *_rates(cost)] for name, cost in once.items()]
    if encoding:
        rows += [["stored layers", "once", *_rates(encoding)]]
    rows += [[name, "every epoch", *_rates(cost)] for name, cost in every_epoch.items()]
    say(table(["stage", "paid", "ms an image", "images/s"], rows, text_columns=2))
    say("Decode and resize are timed on one core. Gather includes normalising, unless a GPU does that.\n")
    say(_by_tier(source, config, items * costs.total, whole))
    say(f"\nBound by: {costs.bound}. An epoch of {items:,} items takes about {duration(items * costs.total)}.")
    say(advice(costs, config, hardware.precision))


def _rates(cost: float) -> list[str]:
    return [f"{1000 * cost:.2f}", f"{1 / cost:,.0f}"] if cost else ["0", "-"]


def _preparing(source: Source, tier: Tier) -> tuple[dict[str, float], float]:
    """The seconds for an image at each stage of preparing, and the source disk's bytes a second."""
    entries = source.catalog.entries[:_SAMPLE]
    costs = {}
    speed = 1.0
    if files := [file for entry in entries if (file := source.images.file(entry.id))]:
        speed = _cold_read(files)
        costs["read"] = float(np.mean([file.stat().st_size for file in files])) / speed

    def decoded() -> Iterator[np.ndarray]:
        for entry in cycle(entries):
            yield source.images.read(entry.id, WHOLE, tier.method.reduction(entry.size, entry.size_at(tier)))

    image = next(decoded())
    costs["decode"] = each_takes((1 for _ in decoded()), _STAGE_SECONDS)
    size = entries[0].size_at(tier)
    costs["resize"] = each_takes((1 for _ in map(tier.method.shrink, repeat(image), repeat(size))), _STAGE_SECONDS)
    return costs, speed


def _cold_read(files: list[Path]) -> float:
    """Bytes a second from the disk itself, where the system lets us drop a file from its cache."""
    began = time.perf_counter()
    total = 0
    for path in files:
        with path.open("rb", buffering=0) as file:
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while block := file.read(1 << 22):
                total += len(block)
    return total / (time.perf_counter() - began)


def _memory() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else float("inf")


def _training(store: Store, config: Config, inputs: Inputs) -> dict[str, float]:
    hardware = inputs.hardware
    loader = inputs.loader(store, 0)

    def loading(loader: Loader) -> float:
        # One long pass, as in a real epoch: the sample's own would end before the threads were all busy.
        batches = loader.load(0, loader.batches(0) * 1000)
        return each_takes((len(images) for images, _ in batches), _STAGE_SECONDS, hardware.synchronize)

    on_gpu = hardware.device.type != "cpu"
    gather = arrive = complete = loading(loader)  # Features are flipped as they are gathered, in one stage.
    if not inputs.computes_features:
        gather = arrive = loading(Loader(loader.store, loader.batch_size, drop_last=True, normalize=not on_gpu))
        if on_gpu:
            plain = inputs_for(replace(config, augment=NONE), inputs.network, store, hardware)
            arrive = loading(plain.loader(store, 0))
    gather = min(gather, arrive)  # A resident store is gathered on the GPU.

    images, masks = next(iter(loader))
    state = make_state(config, inputs.network, Feed(loader, config.trainer, Ranks()), hardware, Ranks())
    schedule = Schedule(lambda step: 0.01)
    parts = list(zip(*(batch.chunk(config.trainer.accumulate) for batch in (images, masks))))
    steps = (train_step(state, schedule, step, parts, len(images)) for step in count())
    model = each_takes((len(images) for _ in steps), _MODEL_SECONDS, hardware.synchronize, 3 if on_gpu else 1)
    return {"gather": gather, "transfer": arrive - gather, "augment": max(complete - arrive, 0), "model step": model}


def _by_tier(source: Source, config: Config, epoch: float, store: Store) -> str:
    """Work grows with the pixels, so one measured tier gives the others."""
    pixels = np.prod(store.sizes, axis=1).mean()
    rows = []
    for size in dict.fromkeys([config.tier.resize, *config.tiers]):
        tier = replace(config, resize=size).tier
        theirs = np.mean([np.prod(entry.size_at(tier)) for entry in store.catalog.entries])
        scale = theirs / pixels if config.tiles.mode != "random" else 1
        rows.append([size, duration(epoch * scale), byte_size(raw_bytes(source, tier))])
    return table(["tier", "an epoch, about", "raw store"], rows)
