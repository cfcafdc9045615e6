"""albumentations pipelines: built from the config, and run so that a sample's result depends on its seed alone."""

import copy
import inspect
import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from cloudseg.data.stores.records import Record, pack_bits, unpack_bits
from cloudseg.system.errors import CloudsegError, check_names, unknown
from cloudseg.system.plugins import import_path


def _albumentations() -> Any:
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # It would go online at import.
    import albumentations

    return albumentations


def build(spec: Any) -> Any:
    """A transform from `{name: GridDistortion, p: 0.5}`. `transforms` nests, and a dotted name is imported."""
    library = _albumentations()
    if not isinstance(spec, Mapping) or "name" not in spec:
        raise CloudsegError(f"An entry of augment.albumentations looks like {{name: Blur, p: 0.5}}; got {spec}.")
    arguments = dict(spec)
    name = arguments.pop("name")
    if "." not in name and not hasattr(library, name):
        raise unknown("albumentations transform", name, [each for each in dir(library) if each[0].isupper()])
    transform = import_path(name, "augment.albumentations") if "." in name else getattr(library, name)
    _, *valid = inspect.signature(transform.__init__).parameters
    check_names(f"argument of {name}", arguments, valid)  # albumentations would only warn.
    if "transforms" in arguments:
        arguments["transforms"] = [build(each) for each in arguments["transforms"]]
    try:
        return transform(**arguments)
    except (TypeError, ValueError) as error:
        raise CloudsegError(f"augment.albumentations: {name} refused its arguments: {error}") from error


class Pipeline:
    def __init__(self, transform: Any, classes: int) -> None:
        library = _albumentations()
        self.transform = transform if isinstance(transform, library.Compose) else library.Compose([transform])
        self.classes = classes
        self.local = threading.local()

    def __call__(self, record: Record, seed: int) -> Record:
        if not hasattr(self.local, "transform"):  # It keeps its random state inside, so each thread needs its own.
            self.local.transform = copy.deepcopy(self.transform)
        self.local.transform.set_random_seed(int(seed))
        size = record.bits.shape[1:]
        masks = unpack_bits(record.bits, np.empty((self.classes, *size), np.uint8))
        targets = {"mask": np.ascontiguousarray(masks.transpose(1, 2, 0))} if self.classes else {}
        result = self.local.transform(image=np.array(record.image), **targets)
        image = result["image"]
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
            raise CloudsegError(
                "The albumentations pipeline must return uint8 arrays. Remove Normalize and ToTensorV2 from it: "
                "the loader does both, with its own `mean` and `std`."
            )
        size = image.shape[:2]
        masks = result["mask"].reshape(*size, -1).transpose(2, 0, 1) if self.classes else np.empty((0, *size))
        return Record([image.reshape(*size, -1)], pack_bits(masks))
