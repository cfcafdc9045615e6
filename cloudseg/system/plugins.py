"""Users' own classes, named in the config by import path."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from cloudseg.system.digests import file_digest
from cloudseg.system.errors import CloudsegError

T = TypeVar("T")


def is_import_path(name: str) -> bool:
    """Whether a setting names a user's class, as `module.Name`, and not one of cloudseg's own choices."""
    return "." in name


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


def call(factory: Callable[..., T], name: str, **arguments: Any) -> T:
    """Call a user's class or function, with a plain error if it does not take these arguments."""
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise CloudsegError(f"{name} cannot be called with ({', '.join(arguments)}): {error}.") from error
    return factory(**arguments)


def instance_of(base: type[Any], path: str, key: str, **arguments: Any) -> Any:
    """An instance of the user's subclass of `base` that the setting `key` names."""
    found = import_path(path, key)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CloudsegError(f"{key}: {path} must be a subclass of cloudseg.{base.__name__}. See docs/extending.md.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise CloudsegError(f"{key}: {path} must define {' and '.join(missing)}. See docs/extending.md.")
    return call(found, path, **arguments)


def code_digest(path: str, key: str) -> str:
    """A hash of the file that defines a user's class, so that editing it never reuses a stale result."""
    try:
        return file_digest(Path(inspect.getfile(import_path(path, key))))[:10]
    except (TypeError, OSError):
        raise CloudsegError(
            f"{key}: {path} is not defined in a file. Move it to one; in a notebook, %%writefile does that."
        ) from None
