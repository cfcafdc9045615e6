"""Users' own classes, named in the config by import path."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from cloudseg.errors import CloudsegError


def import_path(path: str, key: str) -> Any:
    """The object at `package.module.Name`. The working folder counts, as it does for `python train.py`."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    module, _, name = path.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CloudsegError(
            f"{key}: cannot import {path} ({error}). Write module.Name, with the module in this folder or installed."
        ) from error
