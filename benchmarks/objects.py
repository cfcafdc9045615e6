"""How the time grows with the objects in an image, from raw files to a scored submission."""

import shutil
from functools import partial
from pathlib import Path

import cloudseg
from benchmarks.drawn import squares
from benchmarks.timing import durations
from cloudseg.system.console import table

COUNTS = (100, 1_000, 10_000)
_SETTINGS = "task=instances metric=object_ap resize=256x256 model=light backbone=resnet10 backbone.pretrained=false"


def objects(scratch: Path) -> str:
    def train(root: Path) -> None:
        places = f"data.root={root}", f"cache.dir={root}/made/cache", f"output={root}/made/runs"
        cloudseg.train(*places, *_SETTINGS.split(), "trainer.epochs=1", "trainer.batch_size=2", "folds=2")
        shutil.rmtree(root / "made")

    roots = {f"{count:,}": squares(scratch / f"objects-{count}", 1000, count, 8, images=4, test=1) for count in COUNTS}
    seconds = durations({name: partial(train, root) for name, root in roots.items()})
    rows = [[name, f"{each:.2f}", f"{each / min(seconds.values()):.2f}x"] for name, each in seconds.items()]
    return table(["objects in each of four images of 1000x1000", "seconds", "against the quickest"], rows)
