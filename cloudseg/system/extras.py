"""Packages that only some users need."""

from importlib import import_module
from typing import Any

from cloudseg.system.errors import NotTheImagesFault


class MissingPackage(NotTheImagesFault):
    """A package has to be installed. The file that showed it is not at fault, and must not be skipped."""


def require(module: str, purpose: str, install: str | None = None) -> Any:
    """Import a module, or say in one line what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        package = install or module.replace("_", "-")
        raise MissingPackage(f"{purpose} needs the {module} package ({error}). Run: pip install {package}") from None
