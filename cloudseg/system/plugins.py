"""Users' own classes, named in the config by import path."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, TypeVar

from cloudseg.system.errors import CloudsegError
from cloudseg.system.user_code import code_digest, files_of, module_name

T = TypeVar("T")

_imported: dict[tuple[object, ...], str | None] = {}
"""The hash that each set of files had when it was last imported."""


def is_import_path(name: str) -> bool:
    """Whether a setting names a user's class, as `module.Name`, and not one of cloudseg's own choices."""
    return "." in name


def import_path(path: str, key: str) -> Any:
    """The object at `package.module.Name`. The working folder counts, as it does for `python train.py`."""
    _forget_if_edited(path)
    module, _, name = path.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CloudsegError(
            f"{key}: cannot import {path} ({error}). Write module.Name, with the module in this folder or installed."
        ) from error


def _forget_if_edited(path: str) -> None:
    """Have edited files imported again. A notebook would else run the old code under the new code's hash."""
    files = files_of(path)
    if not files:
        return
    digest = code_digest(path)
    key = next(iter(files.values())), path.rpartition(".")[0]
    if _imported.setdefault(key, digest) != digest:
        _imported[key] = digest
        for name, file in files.items():
            sys.modules.pop(module_name(name), None)
            Path(cache_from_source(str(file))).unlink(missing_ok=True)  # It is told apart by whole seconds only.


def call(factory: Callable[..., T], name: str, **arguments: Any) -> T:
    """Call a user's class or function, with a plain error if it does not take these arguments."""
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise CloudsegError(f"{name} cannot be called with ({', '.join(arguments)}): {error}.") from error
    return factory(**arguments)


def subclass_of(base: type[Any], path: str, key: str) -> Any:
    """The user's subclass of `base` that the setting `key` names."""
    found = import_path(path, key)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CloudsegError(f"{key}: {path} must be a subclass of cloudseg.{base.__name__}. See docs/extending.md.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise CloudsegError(f"{key}: {path} must define {' and '.join(missing)}. See docs/extending.md.")
    return found
