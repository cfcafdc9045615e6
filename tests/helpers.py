"""Independent, slow and obvious versions of what the package does, and small data sets."""

import csv
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PROJECT = Path(__file__).parents[1]
TINY = [
    "resize=32x48",
    "model.arch=tests.plugins.Tiny",
    "trainer.epochs=2",
    "trainer.batch_size=4",
    "trainer.lr=0.02",
    "trainer.accelerator=cpu",
    "folds=3",
    "report=false",  # A report takes as long as a tiny run. The tests that read one ask for it.
]


def slow_decode(text, shape, order="F"):
    flat, numbers = np.zeros(shape[0] * shape[1], np.uint8), [int(word) for word in text.split()]
    for start, length in zip(numbers[::2], numbers[1::2]):
        flat[start - 1 : start - 1 + length] = 1
    return flat.reshape(shape, order=order)


def slow_encode(mask, order="F"):
    runs = []
    for place in np.flatnonzero(mask.ravel(order=order)) + 1:
        if runs and sum(runs[-1]) == place:
            runs[-1][1] += 1
        else:
            runs.append([place, 1])
    return " ".join(f"{start} {length}" for start, length in runs)


def slow_dice(a, b):
    return 1.0 if not a.any() and not b.any() else 2 * np.logical_and(a, b).sum() / (int(a.sum()) + int(b.sum()))


def box(size, top, left, bottom, right):
    mask = np.zeros(size, np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


def noise(size, seed=0, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (*size, channels), dtype=np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def data_set(root, table, names=("a.png", "b.png"), size=(4, 6)):
    """Noise images beside a table, given as text or bytes."""
    for seed, name in enumerate(names):
        save(root / "train_images" / name, noise(size, seed))
    (root / "train.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return root


def masks_of(store):
    """{(id, class): runs} of a store's non-empty masks."""
    return {
        (name, label): slow_encode(mask)
        for name, (_, masks) in zip(store.ids, store)
        for label, mask in zip(store.classes, masks)
        if mask.any()
    }


def weights(run, fold=0):
    from safetensors.numpy import load_file

    return load_file(Path(getattr(run, "path", run)) / f"fold-{fold}" / "model.safetensors")


def same_weights(a, b, fold=0):
    a, b = weights(a, fold), weights(b, fold)
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def only_run(output):
    (facts,) = Path(output).glob("*/run.json")
    return facts.parent


def start(*arguments, **options):
    """`python train.py ...` as its own process."""
    command = [sys.executable, str(PROJECT / "train.py"), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process, status=0):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == status, printed
    return printed


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def rows_of(path):
    """A CSV file's rows below its header."""
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def without_torch(code, *arguments):
    """Run Python code in a process where torch cannot be imported, and give what it printed."""
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'hydra']))\n"
    result = subprocess.run(
        [sys.executable, "-c", blocked + code, *map(str, arguments)], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def held_out_dice(run):
    """A run's mean Dice, counted pixel by pixel from the masks that its cross-fitted rule gives."""
    from cloudseg.blending.ensemble import Ensemble

    ensemble = Ensemble([run])
    scores = ensemble.scores
    drawn = (scores.part_rules[part].masks(ensemble.out_of_fold(row)) for row, part in zip(ensemble.rows, scores.parts))
    pairs = (zip(masks, ensemble.truth(row).masks) for row, masks in zip(ensemble.rows, drawn))
    return np.mean([slow_dice(*pair) for each in pairs for pair in each])


def slow(*values):
    """A case of a parametrised test that runs only under CLOUDSEG_TEST_SLOW."""
    return pytest.param(*values, marks=pytest.mark.slow)


def offers(error):
    """Each line of settings that an error offers, as a shell would read it."""
    return [shlex.split(line) for line in re.findall(r"^  ('?(?:data\.\w+|task)=.*)", str(error), re.MULTILINE)]
