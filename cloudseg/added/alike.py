"""Reading another labelled data set as a run's own was read: with the same meaning for its values and its classes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files import locate
from cloudseg.data.labels.base import LabelFormat
from cloudseg.system.errors import CloudsegError, result_or_error, some, warn
from cloudseg.system.names import folded


class _HasCatalog(Protocol):
    @property
    def catalog(self) -> Catalog: ...


T = TypeVar("T", bound=_HasCatalog)


def moved_to(root: Path, data: DataConfig) -> DataConfig:
    """The settings for another folder. Names of files hold where that folder has them too."""
    places = locate.carried_to(root, data, locate.USUAL)
    unset: dict[str, Any] = {"validation": None, "test": None, "format": "auto", "typed": []}
    return replace(data.without_added(), root=str(root), **unset, **places)


def fitted_to(labels: LabelFormat, data: DataConfig) -> DataConfig:
    """The settings, less those that were carried over from labels of another format and mean nothing for these."""
    unfit = {"values", "ignore", "rename", "class_from"} - {*labels.settings, *data.typed}
    return replace(data, **{key: getattr(DataConfig, key) for key in unfit})


def read_alike(data: DataConfig, labels: LabelFormat, own: Catalog, read: Callable[[DataConfig], T]) -> T:
    """`read(data)`, where a value in the masks means what it does in `own`, unless something names it.

    The data set is read by itself first, so that it may also use other values, such as 1 where `own` has 255.
    """
    are_numbers = any(name == value for value, name in own.legend.items())  # Then no name can match them.
    is_unnamed = (labels.has_bare_values or are_numbers) and not data.values
    if not (is_unnamed and (legend := own.legend or _usual_legend(own, data))):
        return read(data)
    alone = result_or_error(lambda: read(data))
    if not isinstance(alone, CloudsegError) and _agree(legend, own, alone.catalog):
        return alone
    return read(replace(data, legend=legend))


def _usual_legend(own: Catalog, data: DataConfig) -> dict[str, str]:
    """For labels that have no values: what `data.classes` would mean by each index."""
    if len(data.classes or ()) < 2:
        return {}
    names = own.classes if own.target.task.exclusive else dict.fromkeys([BACKGROUND, *own.classes])
    return {str(index): name for index, name in enumerate(names)}


def _agree(legend: dict[str, str], own: Catalog, extra: Catalog) -> bool:
    """Whether the extra values mean what the legend says. With one class, its name and value do not matter."""
    (ours, *more), theirs = ([name for name in each.classes if name != BACKGROUND] or [""] for each in (own, extra))
    renamed = {} if more or len(theirs) > 1 else {theirs[0]: ours}
    return all(
        legend[value] in (name, renamed.get(name)) if value in legend else name in (BACKGROUND, IGNORE, *renamed)
        for value, name in extra.legend.items()
    )


def with_classes_of(own: Catalog, extra: Catalog, folder: object, key: str, owner: str) -> Catalog:
    """Classes are matched by name, in any letter case. Where each data set has just one, its name does not matter.

    Messages start with `key`, which named the folder, and call `own` by the words `owner`.
    """
    numbers = {folded(name): number for number, name in enumerate(own.classes)}
    numbers |= {name: number for number, name in enumerate(own.classes)}
    if len(own.classes) == len(extra.classes) == 1:
        numbers[extra.classes[0]] = 0
    found = [numbers.get(name, numbers.get(folded(name))) for name in extra.classes]
    labels = [number for number in found if number is not None]
    if len(set(labels)) < len(found):
        raise CloudsegError(
            f"{key}: the classes of {folder} are {some(extra.classes, 20)}, and those of {owner} are "
            f"{some(own.classes, 20)}. Give each of its classes the name of one of those. For shapes, "
            "data.rename={OLD:NEW} does that; leave out a colour's #."
        )
    if lacking := [name for number, name in enumerate(own.classes) if number not in labels and name != BACKGROUND]:
        warn(f"{key}: {folder} has no masks of {some(lacking)}, so its images are taken to show none.")
    return extra.renumbered(own.classes, labels)
