"""How the time grows with the objects in an image, from raw files to a scored submission, and in decoding."""

import itertools
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import cloudseg
from benchmarks.drawn import squares
from benchmarks.timing import durations
from cloudseg.models.decoders.slim import Slim
from cloudseg.planning.machine import CNN_CHANNELS
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.rule import Rule
from cloudseg.system.console import table

COUNTS = (100, 1_000, 10_000)
_SETTINGS = "task=instances metric=object_ap resize=256x256 model=light backbone=resnet10 backbone.pretrained=false"


def _drawn(scratch: Path) -> dict[str, Path]:
    return {f"{count:,}": squares(scratch / f"objects-{count}", 1000, count, 8, images=4, test=1) for count in COUNTS}


def objects(scratch: Path) -> str:
    def train(root: Path) -> None:
        places = f"data.root={root}", f"cache.dir={root}/made/cache", f"output={root}/made/runs"
        cloudseg.train(*places, *_SETTINGS.split(), "trainer.epochs=1", "trainer.batch_size=2", "folds=2")
        shutil.rmtree(root / "made")

    roots = _drawn(scratch)
    seconds = durations({name: partial(train, root) for name, root in roots.items()})
    rows = [[name, f"{each:.2f}", f"{each / min(seconds.values()):.2f}x"] for name, each in seconds.items()]
    return table(["objects in each of four images of 1000x1000", "seconds", "against the quickest"], rows)


def decoding(scratch: Path) -> str:
    """From true maps, beside one pass of the thin U-Net that `auto` plans for such objects."""
    network = Slim("tu-resnet18", None, 3, 2, encoder_depth=4, channels=CNN_CHANNELS[4]).eval()
    image = torch.zeros(1, 3, 1024, 1024).contiguous(memory_format=torch.channels_last)
    jobs: dict[str, Callable[[], object]] = {"the network": partial(torch.no_grad()(network), image)}
    for (count, root), task in itertools.product(_drawn(scratch).items(), ("instances", "objects")):
        store = cloudseg.prepare(root, task=task, resize="native", cache_dir=scratch / "cache")
        maps = store.target.task.perfect_maps(store.catalog, 0, store.tier)
        jobs[f"{count} objects, {task}"] = partial(
            Rule.plain(1, family_for(store.catalog)).objects, Evidence(maps, np.ones(len(maps)))
        )
    seconds = durations(jobs)
    rows = [[name, f"{each:.2f}", f"{each / seconds['the network']:.2f}x"] for name, each in seconds.items()]
    return table(["one image", "seconds", "against the network"], rows)
