"""From a Kaggle segmentation download to a trustworthy score and a valid submission.

`__all__` is the public API. Each name is imported on first use, so that `import cloudseg` loads no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cloudseg.api.inspection import inspect
    from cloudseg.api.packing import pack
    from cloudseg.api.training import train
    from cloudseg.comparison.comparison import compare
    from cloudseg.comparison.leaderboard import leaderboard
    from cloudseg.data.images.user_reader import Annotation, Reader
    from cloudseg.data.stores.prepare import prepare
    from cloudseg.data.stores.store import Store
    from cloudseg.geometry.resize import DownsampleMethod
    from cloudseg.geometry.rle import mask2rle, rle2mask
    from cloudseg.inference.segmenter import Segmenter
    from cloudseg.loading.loader import Loader
    from cloudseg.packs.evaluate import evaluate
    from cloudseg.packs.load import load
    from cloudseg.runs.run import Run
    from cloudseg.scoring.metrics import Metric
    from cloudseg.system.errors import CloudsegError
    from cloudseg.training.callback import Callback, TrainingFold

__version__ = "0.2.0"

__all__ = [
    "Annotation",
    "Callback",
    "CloudsegError",
    "DownsampleMethod",
    "Loader",
    "Metric",
    "Reader",
    "Run",
    "Segmenter",
    "Store",
    "TrainingFold",
    "compare",
    "evaluate",
    "inspect",
    "leaderboard",
    "load",
    "mask2rle",
    "pack",
    "prepare",
    "rle2mask",
    "train",
]

_HOMES = {
    "Annotation": "data.images.user_reader",
    "Callback": "training.callback",
    "CloudsegError": "system.errors",
    "DownsampleMethod": "geometry.resize",
    "Loader": "loading.loader",
    "Metric": "scoring.metrics",
    "Reader": "data.images.user_reader",
    "Run": "runs.run",
    "Segmenter": "inference.segmenter",
    "Store": "data.stores.store",
    "TrainingFold": "training.callback",
    "compare": "comparison.comparison",
    "evaluate": "packs.evaluate",
    "inspect": "api.inspection",
    "leaderboard": "comparison.leaderboard",
    "load": "packs.load",
    "mask2rle": "geometry.rle",
    "pack": "api.packing",
    "prepare": "data.stores.prepare",
    "rle2mask": "geometry.rle",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cloudseg' has no attribute {name!r}")
    return getattr(import_module(f"cloudseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
