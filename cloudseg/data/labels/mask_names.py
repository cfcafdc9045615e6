"""What names the classes of a set of mask files: the settings, a `_classes.csv` among them, or another file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import Value, is_number, number
from cloudseg.data.labels.masks.legend import LEGEND, class_names, meanings_in, read_legend
from cloudseg.data.labels.masks.meaning import MaskFacts
from cloudseg.data.labels.masks.survey import JPEG_SPREAD, Survey
from cloudseg.data.labels.name_files import Naming, name_files, naming_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.names import find_path, folded
from cloudseg.system.sampling import spread


@dataclass
class MaskNames:
    data: DataConfig
    folder: Path
    """That of all the masks."""
    masks: Sequence[Path]
    root: Path | None
    """How far up other files are looked for. Without it, none is."""

    @cached_property
    def legend_file(self) -> Path | None:
        return None if self.data.classes else find_path(self.folder, LEGEND)

    @cached_property
    def _near(self) -> list[list[Path]]:
        """For some of the masks' folders, the other files that may name the values, unless something else has."""
        data = self.data
        if data.classes or data.values or data.legend or self.legend_file or not self.root:
            return []
        folders = spread(list(dict.fromkeys(each.parent for each in self.masks)), 20)
        # Masks that number objects have no classes, whatever lies beside them.
        return [name_files(each, self.root) for each in folders if not re.search("object|instance", folded(each.name))]

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, [self.legend_file, *(file for own in self._near for file in own)])))

    @cached_property
    def _legend(self) -> dict[Value, str]:
        return read_legend(self.legend_file) if self.legend_file else {}

    @cached_property
    def listed(self) -> list[str]:
        """`data.classes`, or else the names in `_classes.csv`, in the order of their values."""
        return list(self.data.classes or class_names(self._legend, self.data.target.task.exclusive))

    @property
    def settings(self) -> DataConfig:
        """The settings that bear on mask values, with what a `_classes.csv` adds to them."""
        data, legend = self.data, meanings_in(self._legend, self.data.target.task.exclusive)
        return replace(data, legend=legend) if legend and not (data.values or data.legend) else data

    def of_values(self, survey: Survey) -> Naming:
        values = plain_values(survey, self.data) if self._near else []
        colours = [survey.colours[value] for value in values if value in survey.colours]
        within = JPEG_SPREAD if survey.lossy else 0
        return self._agreed(lambda files: naming_of(files, values, colours, within, self.data.target.task.exclusive))

    def of_pages(self, count: int) -> Naming:
        return self._agreed(lambda files: naming_of(files, list(map(number, range(count))), names_0=True))

    def _agreed(self, find: Callable[[Sequence[Path]], Naming]) -> Naming:
        """Each split may have a file of its own."""
        found = list(map(find, dict.fromkeys(map(tuple, self._near))))
        first, *others = [each for each in found if each.file] or found or [Naming({})]
        for other in others:
            if any(folded(first.names.get(value, name)) != folded(name) for value, name in other.names.items()):
                raise CloudsegError(
                    f"{first.file} and {other.file} give one value different names. Number the masks alike."
                )
        return first


def plain_values(survey: Survey, data: DataConfig) -> list[Value]:
    """Those that need a name: all but the ignored ones, strays, and the many shades of a soft edge."""
    shades = (
        {value for value in survey.soft if not is_number(value) or value[0] > len(survey.pixels)}
        if len(survey.soft) > 5
        else ()
    )
    return [value for value in MaskFacts(survey, data, (), False).found if value not in shades]
