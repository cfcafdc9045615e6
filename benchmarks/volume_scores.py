"""`experiment=auto` on volumes beside the last release, and how much sooner a scout predicts a large one."""

import time
from dataclasses import replace
from pathlib import Path

import h5py
import nibabel
import numpy as np
import torch
from torch.nn import functional as F

import cloudseg
from benchmarks.attempts import Attempts
from benchmarks.releases import LAST_VERSION
from cloudseg.system.console import table

_MINUTES = {"acdc": 10, "mscmr": 10, "hippocampus": 5}
_SHAPE = 160, 256, 256
_CASES = {"train": 30, "test": 4}


def volume_scores(attempts: Attempts) -> str:
    rows = []
    for name in attempts.found(list(_MINUTES)):
        today, released = attempts.today(name, _MINUTES[name]), attempts.released(name, _MINUTES[name])
        rows.append([name, today, today and today.model, released])
    return table(["data", "auto", "model", LAST_VERSION], [[str(each or "failed") for each in row] for row in rows])


def write_large_hearts(acdc: Path, root: Path) -> None:
    """ACDC's hearts as one class, each stretched to a volume of cubic voxels."""
    files = iter(sorted(acdc.glob("*_frame01.h5"))[::2])
    for split, count in _CASES.items():
        for _, path in zip(range(count), files):
            with h5py.File(path) as file:
                both = torch.from_numpy(np.stack([file["image"][:], file["label"][:] > 0]).astype(np.float32))
            image, label = F.interpolate(both[None], _SHAPE, mode="trilinear")[0].numpy()
            for folder, values in {"images": np.int16(1000 * image), "labels": np.uint8(label > 0.5)}.items():
                (root / split / folder).mkdir(parents=True, exist_ok=True)
                nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), root / split / folder / f"{path.stem}.nii")


def scouting(sets: Path, scratch: Path, minutes: float = 3) -> str:
    """One model predicts each test volume twice: as planned, and every slice in full, as the last release does."""
    write_large_hearts(sets / "acdc", root := scratch / "hearts")
    places = f"data.root={root}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'runs'}"
    run = cloudseg.train(
        "experiment=auto", *places, f"trainer.max_minutes={minutes}", "predict.submit=false", "model=slim"
    )
    planned = cloudseg.load(run)
    unscouted = [replace(each, slices=replace(each.slices, scout=0)) for each in planned.predictors]
    models = {
        "every slice": replace(planned, predictors=unscouted),
        f"`slices.scout={run.config.slices.scout}`": planned,
    }
    results = {name: [] for name in models}
    for path in sorted((root / "test" / "images").iterdir()):
        true = nibabel.load(root / "test" / "labels" / path.name).get_fdata() > 0
        for name, model in models.items():
            began = time.perf_counter()
            found = model.predict(path)[0] > 0
            results[name].append((time.perf_counter() - began, 2 * (found & true).sum() / (found.sum() + true.sum())))
    means = {name: np.mean(each, axis=0) for name, each in results.items()}
    rows = [
        [name, f"{took:.2f}", f"{means['every slice'][0] / took:.1f}x", f"{dice:.4f}"]
        for name, (took, dice) in means.items()
    ]
    return table(
        [f"along {run.config.slices.axes}, at {run.config.resize}", "seconds a volume", "faster", "Dice"], rows
    )
