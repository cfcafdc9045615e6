"""From a Kaggle segmentation download to a trustworthy score and a valid submission.

`__all__` is the public API. Each name is imported on first use, so that `import cloudseg` loads no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cloudseg.cli.api import train
    from cloudseg.data.prepare import prepare
    from cloudseg.data.stores.base import Store
    from cloudseg.errors import CloudsegError
    from cloudseg.evaluation.comparison import compare
    from cloudseg.loading.loader import Loader
    from cloudseg.rle import mask2rle, rle2mask

__all__ = ["CloudsegError", "Loader", "Store", "compare", "mask2rle", "prepare", "rle2mask", "train"]

_HOMES = {
    "CloudsegError": "errors",
    "Loader": "loading.loader",
    "Store": "data.stores.base",
    "compare": "evaluation.comparison",
    "mask2rle": "rle",
    "prepare": "data.prepare",
    "rle2mask": "rle",
    "train": "cli.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cloudseg' has no attribute {name!r}")
    return getattr(import_module(f"cloudseg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
