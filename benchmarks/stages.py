"""The work round the loader: masks, preparing, stores, the epoch, and fitting the rule."""

import itertools
import shutil
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import torch

import cloudseg
from benchmarks.baselines import Files, Sample, data_loader, decode, policy
from benchmarks.timing import BATCH, DEVICE, durations, rates
from cloudseg.cli.compose import to_config
from cloudseg.console import table
from cloudseg.data.prepare import stores_for
from cloudseg.data.sources import open_source
from cloudseg.evaluation import rule
from cloudseg.evaluation.predictions import Prediction
from cloudseg.loading.host import Batch
from cloudseg.resize import METHODS, Tier, parse_size
from cloudseg.threads import parallel_map
from cloudseg.training.hardware import Hardware
from cloudseg.training.learner import Learner
from cloudseg.training.model import build

TIER = (320, 480)


def _row(what: str, theirs: float, ours: float, unit: str = "s") -> list[str]:
    return [what, f"{theirs:.2f} {unit}", f"{ours:.2f} {unit}", f"{theirs / ours:.1f}x"]


def preparing(root: Path, scratch: Path) -> str:
    config, files = to_config([f"data.root={root}", f"cache.dir={scratch / 'preparing'}"]), Files(root)
    sizes, indices = [parse_size(tier) for tier in config.tiers], range(len(files))
    full, cells = files.image(0).shape[:2], [runs for image in files.runs for runs in image]

    def ours(tiers: list[Tier]) -> None:
        """From nothing: hashing, parsing, decoding and syncing to disk are all included."""
        shutil.rmtree(config.cache.folder, ignore_errors=True)
        stores_for(open_source(config.data, "train", config.cache.folder), tiers, config.cache)

    def plain() -> None:
        for size in sizes:
            list(parallel_map(partial(files.write_resized, size=size, folder=scratch), indices))

    def masks_at_full_size() -> None:
        for runs in cells:
            cv2.resize(decode(runs, full, np.uint8), TIER[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    paths = [str(root / "train_images" / name) for name in files.names]
    took = durations(
        {
            "imread": lambda: sum(parallel_map(lambda path: cv2.imread(path).size, paths)),
            "dct": lambda: ours([Tier(TIER, "dct")]),
            "masks": masks_at_full_size,
            "runs": lambda: [cloudseg.rle2mask(runs, full, TIER).size for runs in cells],
        }
    ) | durations({"plain": plain, "all": lambda: ours([Tier(size) for size in sizes])})
    each = 1000 / len(files)
    rows = [
        _row("an image's masks: through full size, or from the runs", took["masks"] * each, took["runs"] * each, "ms"),
        _row("only `cv2.imread` on all cores, or preparing one tier with `dct`", took["imread"], took["dct"]),
        _row("six tiers with `area`: a threaded script for each, or `resize=all`", took["plain"], took["all"]),
    ]
    return table([f"{len(files)} images", "usual", "cloudseg", "lead"], rows)


def _bytes(store: cloudseg.Store) -> str:
    while hasattr(store, "parent"):
        store = store.parent
    files = store.path.iterdir() if hasattr(store, "path") else []
    return f"{sum(file.stat().st_size for file in files) / len(store) / 1000:,.0f} kB"


def stores(root: Path, scratch: Path) -> str:
    prepare, files = partial(cloudseg.prepare, root, cache_dir=scratch), Files(root)
    memmap = prepare(TIER)
    kinds = {
        "`memmap`": memmap,
        "`lmdb`, raw": prepare(TIER, cache_format="lmdb"),
        "`lmdb`, PNG": prepare(TIER, cache_format="lmdb", cache_codec="png"),
        "`lmdb`, JPEG": prepare(TIER, cache_format="lmdb", cache_codec="jpeg"),
        "`none`, `area`": prepare(TIER, cache_format="none"),
        "`none`, `dct`": prepare(TIER, "dct", cache_format="none"),
        "`Store.from_arrays`": cloudseg.Store.from_arrays(*map(np.stack, zip(*memmap))),
        "480x480 tiles of native `memmap`": prepare("native").tiles((480, 480), 240),
    }
    video = _frames(files, scratch / "video")
    kinds["9-frame stacks at 270x480"] = cloudseg.prepare(video, (270, 480), cache_dir=scratch, frames=9)
    feeds = {name: partial(cloudseg.Loader, store, BATCH, True, DEVICE) for name, store in kinds.items()}
    usual = {
        "480x480 tiles of native `memmap`": lambda: data_loader(
            len(files), files.full, [A.RandomCrop(480, 480), *policy()]
        ),
        "9-frame stacks at 270x480": lambda: _stack_loader(video, len(files)),
    }
    found = rates({**feeds, **{f"usual {name}": feed for name, feed in usual.items()}}, 2)
    rows = []
    for name, store in kinds.items():
        theirs = found.get(f"usual {name}")
        beside = [f"{theirs:,.1f}", f"{found[name] / theirs:.0f}x"] if theirs else ["", ""]
        rows.append([name, _bytes(store), f"{found[name]:,.0f}", *beside])
    return table(["store (320x480 unless said)", "disk an image", "items/s", "from full JPEGs", "lead"], rows)


def _frames(files: Files, root: Path) -> Path:
    """The same pictures at 1080x1920, as one sequence."""

    def write(index: int) -> None:
        image, masks = files.shrunk(index, (1080, 1920))
        cv2.imwrite(str(root / "images" / f"{index}.jpg"), image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
        cv2.imwrite(str(root / "masks" / f"{index}.png"), masks[..., 0])

    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    list(parallel_map(write, range(len(files))))
    return root


def _stack_loader(root: Path, count: int) -> torch.utils.data.DataLoader:
    def read(index: int) -> Sample:
        """Each frame is shrunk before stacking, which is kinder to the baseline than stacking at full size."""
        paths = (root / "images" / f"{each}.jpg" for each in np.clip(np.arange(-4, 5) + index, 0, count - 1))
        frames = [cv2.resize(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), (480, 270)) for path in paths]
        mask = cv2.imread(str(root / "masks" / f"{index}.png"), cv2.IMREAD_GRAYSCALE)
        return np.concatenate(frames, axis=2), cv2.resize(mask, (480, 270), interpolation=cv2.INTER_NEAREST)[..., None]

    return data_loader(count, read, policy(), channels=27)


def training_speeds(root: Path, scratch: Path, overrides: list[str], steps: int) -> tuple[float, float]:
    """Images a second for the same steps, fed by one fixed batch and by the loader."""
    config = to_config(overrides)
    hardware, store = Hardware.of(config.trainer), cloudseg.prepare(root, config.resize, cache_dir=scratch)
    loader = cloudseg.Loader(store, BATCH, True, hardware.device, drop_last=True)
    example = torch.zeros(1, 3, *store.size)
    learner = Learner(build(config, 3, len(store.classes), False), config, example, 10**6, hardware)
    fixed = next(iter(loader))

    def train(feed: Iterable[Batch]) -> None:
        for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(feed)), steps):
            learner.step(0, [batch], BATCH)
        hardware.synchronize()

    train([fixed])
    took = durations({"fixed": partial(train, [fixed]), "loader": partial(train, loader)}, rounds=5)
    return steps * BATCH / took["fixed"], steps * BATCH / took["loader"]


def epoch(root: Path, scratch: Path, settings: list[list[str]], steps: int) -> str:
    rows = []
    for overrides in settings:
        fixed, loaded = training_speeds(root, scratch, overrides, steps)
        rows.append([f"`{' '.join(overrides)}`", f"{fixed:,.1f}", f"{loaded:,.1f}", f"{loaded / fixed:.1%}"])
    return table(["training, images/s", "one fixed batch", "the loader", "share"], rows)


def fitting(root: Path, scratch: Path, images: int = 5546, plain_images: int = 200) -> str:
    """Real masks, with smooth noisy maps at 128x192 for predictions. Both searches run on all cores."""
    catalog, size = cloudseg.prepare(root, (128, 192), cache_dir=scratch).catalog, (350, 525)
    noises = np.random.default_rng(0).random((400, 4, 6, 4), np.float32)
    made = [
        (
            255
            * (
                0.3 * catalog.masks(index % len(catalog), (128, 192))
                + 0.65 * cv2.resize(noise, (192, 128)).transpose(2, 0, 1)
            )
        ).astype(np.uint8)
        for index, noise in enumerate(noises)
    ]

    def case(index: int) -> tuple[rule.Evidence, np.ndarray]:
        index %= len(made)
        maps = Prediction(made[index], made[index][0]).restore(METHODS["area"], size, size).maps
        return rule.Evidence(maps, np.array([rule.peak(each, 0.1) for each in maps])), catalog.masks(
            index % len(catalog), size
        )

    def ours(count: int) -> rule.Rule:
        tally = rule.Tally.join(list(parallel_map(lambda index: rule.Tally.of(index, *case(index)), range(count))))
        fitted = rule.fit(tally)
        fitted.score(tally)
        return fitted

    def plain_table(index: int) -> np.ndarray:
        """Thresholds and minimum areas are tried on the pixels, one by one. Gates come free, which flatters it."""
        evidence, truth = case(index)
        scores = np.zeros((len(truth), len(rule.LEVELS), len(rule.GATES), len(rule.AREAS)))
        for label, (level, value), (area, least) in itertools.product(
            range(len(truth)), enumerate(rule.LEVELS.tolist()), enumerate(rule.AREAS)
        ):
            mask, true = evidence.maps[label] > value, truth[label].view(bool)
            mask &= np.count_nonzero(mask) / mask.size >= least
            total = np.count_nonzero(mask) + np.count_nonzero(true)
            dice = 2 * np.count_nonzero(mask & true) / total if total else 1
            scores[label, level, :, area] = np.where(evidence.presence[label] >= rule.GATES, dice, not true.any())
        return scores

    began = time.perf_counter()
    best = np.array([rule.best_on_grid(each) for each in sum(parallel_map(plain_table, range(plain_images)))]).T
    plain = (time.perf_counter() - began) * images / plain_images
    fitted = ours(plain_images)
    same = all(
        map(
            np.array_equal,
            (best[0], rule.GATES[best[1]], rule.AREAS[best[2]]),
            (fitted.thresholds, fitted.gates, fitted.areas),
        )
    )
    what = f"{images:,} images at 350x525 (the plain search is scaled from {plain_images}; same answer there: {same})"
    return table(
        ["fitting the rule", "grid search", "cloudseg", "lead"],
        [_row(what, plain, durations({"": partial(ours, images)})[""])],
    )
