"""The public data sets that `experiment=auto` is measured on, and what a command has to say of each."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

MINUTES = 5
_ONE_COLOUR = "data.rename={00ff40:mask,00ff80:mask,80ff00:mask,80ff80:mask}"


def _hashed(text: str) -> int:
    return int(hashlib.sha256(text.encode()).hexdigest(), 16) % 100


def _split_of_a_tile(path: Path) -> str | None:
    """Exposures of one tile have neighbouring numbers, so they stay together."""
    return "test" if _hashed(str(int(path.stem.rpartition("_")[2]) // 1000)) < 30 else "train"


def _split_of_a_photo(path: Path) -> str | None:
    if path.name == "label_list.mat":
        return None
    return "test" if _hashed(f"{path.stem}.jpg") < 25 else "train"


def _split_of_a_retina(path: Path) -> str | None:
    names = sorted(each.name for each in path.parent.iterdir())
    return "train" if names.index(path.name) < 10 else "test"


def _split_of_a_street(path: Path) -> str | None:
    if not path.name.startswith(("Fudan", "Penn")):
        return None
    return "test" if _hashed(path.stem.removesuffix("_mask")) < 25 else "train"


def _split_of_a_heart(path: Path) -> str | None:
    return "train" if int(path.stem.removeprefix("patient")[:3]) % 5 else "test"


class DataSet(NamedTuple):
    settings: str = ""
    """They say only what the labels are, and how they are scored."""
    split_of: Callable[[Path], str | None] | None = None
    """For a set that comes without test images: the split that a file goes to, or None if it is for both."""
    folder: str | None = None
    """The folder that is looked for, if it has another name than the set."""

    def root(self, folder: Path, scratch: Path) -> Path:
        """The set as it lies in `folder`, or links to its files under `train` and `test`."""
        if not self.split_of:
            return folder
        root = scratch / f"{folder.name}-split"
        for path in [] if root.exists() else filter(Path.is_file, folder.rglob("*")):
            link = root / (self.split_of(path) or "") / path.relative_to(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.absolute())
        return root


AUTO_SETS = {
    "tiles": DataSet("data.test=test metric=global_dice", split_of=_split_of_a_tile),
    "clothes": DataSet("data.test=test metric=iou", split_of=_split_of_a_photo),
    "carparts": DataSet("data.test=test metric=mask_ap"),
    "stare": DataSet("data.test=test metric=global_dice", split_of=_split_of_a_retina),
    "kvasir": DataSet("data.test=test"),
    "drive": DataSet("data.test=test data.masks=training/1st_manual metric=global_dice"),
    "monuseg": DataSet(f"data.test=test data.masks=MoNuSegTrainingData/Binary_masks {_ONE_COLOUR}"),
    "facades": DataSet("data.test=test"),
    "pennfudan": DataSet("data.test=test data.values={other:object}", split_of=_split_of_a_street),
    "lanes": DataSet("data.labels=datasets/before"),
    **dict.fromkeys(["dubai", "membranes", "potholes", "water-bands"], DataSet()),
    "clouds-small": DataSet("fold=all"),
    "camvid": DataSet("data.ignore=11 metric=iou"),
    "tgs-salt": DataSet("metric=iou_thresholds"),
    "nuclei-objects": DataSet("metric=object_ap"),
}
"""Those of the table of `auto`."""
NUCLEI_FOLDS = [f"nuclei-fold-{fold}" for fold in range(5)]
VOLUME_SETS = {
    "acdc": DataSet("data.test=test data.spacing=10x1.5x1.5mm", _split_of_a_heart),
    "mscmr": DataSet("data.test=test data.ignore=4"),
    "hippocampus": DataSet(),
}
SETS = (
    AUTO_SETS
    | VOLUME_SETS
    | {
        "pennfudan-objects": DataSet(
            "data.test=test data.values={other:object} metric=mask_ap", _split_of_a_street, "pennfudan"
        ),
        "potholes-objects": DataSet("metric=mask_ap", folder="potholes"),
        "facades-objects": DataSet("data.test=test metric=mask_ap", folder="facades"),
        "monuseg-objects": DataSet(
            f"data.test=test data.labels=MoNuSegTrainingData/Annotations {_ONE_COLOUR} metric=panoptic",
            folder="monuseg",
        ),
        **{
            name: DataSet(f"metric=object_ap folds={len(NUCLEI_FOLDS)} fold={fold}", folder="nuclei-objects")
            for fold, name in enumerate(NUCLEI_FOLDS)
        },
    }
)
