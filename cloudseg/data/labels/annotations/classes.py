"""The classes of annotation files, whose names people type for each shape."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.files.listing import natural
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.names import composed, folded

_SPECIAL = {"_background_": BACKGROUND, "__background__": BACKGROUND, "__ignore__": IGNORE, "ignore*": IGNORE}
"""What LabelMe and QuPath call these."""


class ClassNames:
    """Collects the names that shapes have. Names that differ only as slips of typing do are one class."""

    def __init__(self, data: DataConfig) -> None:
        self.typed = list(data.classes or ())
        self.renamed = {_to_rename(old): new for old, new in (data.rename or {}).items()}
        self.met = set[str]()
        self.spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self.notes = list[str]()

    def key(self, label: str) -> str:
        """What identifies the class of a shape with this label. It may be BACKGROUND or IGNORE."""
        self.met.update([_folded(label), _to_rename(label)])
        name = self._name(label)
        self.spellings[self._key(name)][name] += 1
        return self._key(name)

    def key_alone(self, label: str) -> str:
        """The same, without taking the label for one that a shape has."""
        return self._key(self._name(label))

    def _name(self, label: str) -> str:
        folded = _folded(label)
        name = self.renamed.get(_to_rename(label)) or _SPECIAL.get(folded) or composed(label).strip()
        return name or (self.typed[0] if len(self.typed) == 1 else ONLY_CLASS)

    def _key(self, name: str) -> str:
        is_one_of_two = name in self.typed and sum(_folded(each) == _folded(name) for each in self.typed) > 1
        return name if is_one_of_two else _folded(name)

    @property
    def not_met(self) -> list[str]:
        """The names in `data.rename` that no shape has."""
        return [name for name in self.renamed if name not in self.met]

    def settle(self, declared: Sequence[str], place: object) -> dict[str, str]:
        """Each class's name by its key: in the order of `data.classes`, or of the files' own list, or of the names."""
        found = {key: names.most_common(1)[0][0] for key, names in self.spellings.items()}
        found = {key: name for key, name in found.items() if key not in (BACKGROUND, IGNORE)}
        check_class_count(found.values(), place)
        if several := [" and ".join(self.spellings[key]) for key in found if len(self.spellings[key]) > 1]:
            self.notes.append(
                f"Names that differ only in letter case, spaces or a last dot are one class: {some(several)}."
            )
        if self.typed:
            typed = {self._key(name): name for name in self.typed if self._key(name) != BACKGROUND}
            if extra := [name for key, name in found.items() if key not in typed]:
                raise CloudsegError(
                    f"{place} has classes that data.classes lacks: {some(extra, 20)}. Add them, or leave one out "
                    "with data.rename={NAME:background}."
                )
            return typed
        listed = {self._key(name): name for name in map(self._name, declared)}
        if unused := [name for key, name in listed.items() if key not in (*found, BACKGROUND, IGNORE)]:
            self.notes.append(f"No shape is of {some(unused)}, so that is no class. data.classes would keep it.")
        order = [*listed, *sorted(found, key=lambda key: natural(found[key]))]
        return {key: found[key] for key in order if key in found}


def _to_rename(name: str) -> str:
    """A colour is found without its "#", which cannot be typed in a key of `data.rename`."""
    return _folded(name).removeprefix("#") or ONLY_CLASS


def _folded(name: str) -> str:
    return folded(name).rstrip(".,;\0") or name.strip()
