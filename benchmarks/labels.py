"""How many planted mistakes `errors --labels` finds, beside cleanlab and beside sorting by score.

The mistakes are planted in the files, before training, so the model has learned from them as it would in earnest.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.rivals import python_of
from benchmarks.whole import CLOUDSEG
from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.errors import Errors
from cloudseg.comparison.labels.suspects import LIKELY, suspects
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import open_source
from cloudseg.geometry.tiles import WHOLE
from cloudseg.overrides.compose import to_config
from cloudseg.runs.run import Run
from cloudseg.system.console import table

SETS = ("kvasir", "dubai", "tgs-salt")
SHARE, FEWEST = 0.1, 12
MINUTES = 4
_SIDE = 128
_CLEANLAB = """
import json, sys, numpy as np
from cleanlab.segmentation.rank import get_label_quality_scores
given = np.load(sys.argv[1])
print(json.dumps(get_label_quality_scores(given["labels"], given["probabilities"], verbose=False)[0].tolist()))
"""


def _mistaken(kind: str, mask: np.ndarray, other: np.ndarray, classes: int, random: np.random.Generator) -> np.ndarray:
    """Masks hold class numbers. With one class it is 1, on a background of 0."""
    if kind == "missing":
        return np.zeros_like(mask)
    if kind == "another image's":
        return cv2.resize(other, mask.shape[::-1], interpolation=cv2.INTER_NEAREST) if other.any() else mask
    if kind == "shifted":
        angle, distance = random.uniform(0, 2 * np.pi), random.uniform(0.1, 0.2)
        shift = np.rint(distance * np.multiply(mask.shape, [np.sin(angle), np.cos(angle)]))
        return np.asarray(ndimage.shift(mask, shift, order=0, mode="nearest"))
    one = random.choice(np.unique(mask))
    return np.where(mask == one, (one + random.integers(1, classes)) % classes, mask).astype(np.uint8)


def plant(source_folder: Path, root: Path, seed: int) -> dict[str, str]:
    """Write a copy of a data set with mistakes in it. Returns the kind of each, by its image's name.

    A mistake changes at least a fifth of the labelled area. Otherwise another is drawn.
    """
    source = open_source(discover(to_config([f"data.root={source_folder}"]).data))
    catalog, random = source.catalog, np.random.default_rng(seed)
    classes = len(catalog.classes)
    masks = [
        each[0] if classes == 1 else each.argmax(0).astype(np.uint8) for each in map(catalog.masks, range(len(catalog)))
    ]
    kinds = ["missing" if classes == 1 else "another class", "shifted", "another image's"]
    planted, changed = dict[str, str](), dict[int, np.ndarray]()
    for row in random.permutation(len(masks)).tolist():
        if len(planted) < max(FEWEST, round(SHARE * len(masks))):
            kind, mask = kinds[len(planted) % len(kinds)], masks[row]
            wrong = _mistaken(kind, mask, masks[random.integers(len(masks))], classes, random)
            labelled = np.count_nonzero(mask | wrong) if classes == 1 else mask.size
            if np.count_nonzero(wrong != mask) > labelled / 5:
                planted[f"{row}.png"], changed[row] = kind, wrong
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    for row, name in enumerate(catalog.ids):
        cv2.imwrite(str(root / "images" / f"{row}.png"), source.images.read(name, WHOLE, 1)[..., ::-1])
        cv2.imwrite(str(root / "masks" / f"{row}.png"), changed.get(row, masks[row]))
    return planted


def train(root: Path, folder: Path, settings: Sequence[str]) -> Run:
    command = ["train", "experiment=auto", f"data.root={root}", "folds=5", "fold=all", f"trainer.max_minutes={MINUTES}"]
    places = f"cache.dir={folder / 'cache'}", f"output={folder / 'runs'}"
    subprocess.run([*CLOUDSEG, *command, *places, *settings], check=True, stdout=sys.__stderr__)
    return Run(next(folder.glob("runs/*/run.json")).parent)


def _by_cleanlab(errors: Errors, python: Path, file: Path) -> np.ndarray:
    """Its score for each held-out image, from the same held-out probabilities. Lower is worse."""
    ensemble, rows = Ensemble([errors.run]), errors.scores.counts.rows.tolist()

    def with_background(planes: np.ndarray) -> np.ndarray:
        return np.concatenate([1 - planes, planes]) if len(planes) == 1 else planes

    labels = [with_background(errors.run.catalog.masks(row, (_SIDE, _SIDE))).argmax(axis=0) for row in rows]
    maps = ([cv2.resize(each, (_SIDE, _SIDE)) for each in ensemble.out_of_fold(row).maps] for row in rows)
    np.savez(file, labels=labels, probabilities=[with_background(np.float32(each) / 255) for each in maps])
    return np.array(json.loads(subprocess.check_output([python, "-c", _CLEANLAB, file])))


def measure(run: Run, planted: dict[str, str], python: Path, scratch: Path) -> list[str]:
    errors = Errors.of(run)
    ids, scores = np.array(errors.scores.catalog.ids), errors.scores
    ranked = suspects(errors)
    orders = [
        [each.image for each in ranked],
        ids[np.argsort(_by_cleanlab(errors, python, scratch / "cleanlab.npz"), kind="stable")],
        ids[np.argsort(scores.metric.score(scores.points), kind="stable")],
    ]
    found = [len(planted.keys() & set(order[: round(1.5 * len(planted))])) / len(planted) for order in orders]
    called = [each for each in ranked if each.suspicion >= LIKELY]
    right = [each for each in called if each.image in planted]
    return [
        f"{len(planted)} of {len(ids):,}",
        *(f"{share:.0%}" for share in found),
        f"{len(called)}, {len(right)}, {sum(each.kind == planted[each.image] for each in right)}",
    ]


def labels(sets: Path, scratch: Path, environments: Path, settings: Sequence[str], seed: int = 1) -> str:
    python, rows = python_of("cleanlab", environments), []
    for name in (each for each in SETS if (sets / each).is_dir()):
        planted = plant(sets / name, scratch / name / "set", seed)
        run = train(scratch / name / "set", scratch / name, settings)
        rows.append([name, *measure(run, planted, python, scratch)])
    return table(
        ["data", "planted", "cloudseg", "cleanlab", "by score", "called suspect, planted, named rightly"], rows
    )
