"""The MaskFacts that each rule in `mask_rules` is given, and the Meaning that one of them answers with."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import (
    BACKGROUND,
    CLEAR,
    IGNORE,
    OTHER,
    ZERO,
    Value,
    is_number,
    parse_value,
    show_value,
)
from cloudseg.config.questions import Offer, ask
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.formats.tables import plain
from cloudseg.data.labels.masks.survey import Survey, as_values
from cloudseg.system.errors import CloudsegError, some

NO_CLASS = -1
IGNORED = -2
_MOST_IN_A_LEGEND = 16
_SPECK = 16
BACKGROUND_NAMES = (BACKGROUND, "bg", "backgrounds", "unlabeled", "unlabelled", "none", "nothing", "null")


@dataclass
class Meaning:
    classes: list[str]
    labels: dict[Value, int]
    """For each value, its class's position, NO_CLASS or IGNORED. Any other value counts as the nearest of these."""
    warnings: list[str] = field(default_factory=list)
    alone: frozenset[Value] = frozenset()
    """Values that stand for the first class in a file that has no other drawn value, as 1 does in a 1-bit file."""
    strays: frozenset[Value] = frozenset()

    @property
    def numbers_objects(self) -> bool:
        """Whether a class has several values, so that each is one object."""
        return sum(label >= 0 for label in self.labels.values()) > len(self.classes)

    def labels_of(self, values: np.ndarray) -> np.ndarray:
        """The label of each of (n, 3) values."""
        known = np.array([self.labels.get(value, IGNORED - 1) for value in as_values(values)], np.int16)
        rest = np.flatnonzero(known < IGNORED)
        drawn = [at for at, value in zip(rest, as_values(values[rest])) if value not in self.strays]
        if len(drawn) == 1 and known.max() < 0 and as_values(values[drawn])[0] in self.alone:
            known[drawn] = 0
            rest = rest[rest != drawn[0]]
        if len(rest):
            anchors = sorted(self.labels)  # A value halfway between two goes to the lower.
            distances = [np.square(values[rest] - anchor).sum(axis=1) for anchor in anchors]
            known[rest] = np.array([self.labels[anchor] for anchor in anchors])[np.argmin(distances, axis=0)]
        return known

    @property
    def legend(self) -> dict[str, str]:
        """Each value's class, as `data.values` would say it. Many values of one class number objects, and have none."""
        if len(self.classes) == 1 and len(self.labels) > _MOST_IN_A_LEGEND:
            return {}
        names = {NO_CLASS: BACKGROUND, IGNORED: IGNORE} | dict(enumerate(self.classes))
        return {show_value(value): names[label] for value, label in sorted(self.labels.items())}

    def __str__(self) -> str:
        names = {NO_CLASS: BACKGROUND, IGNORED: "ignored"} | dict(enumerate(map(repr, self.classes)))
        labels = self.labels | dict.fromkeys(self.alone, 0)
        values: dict[int, list[str]] = {}
        for value, label in sorted(labels.items(), key=lambda item: (item[1] == IGNORED, item[1], item[0])):
            values.setdefault(label, []).append(show_value(value))
        strays = [f"a few stray pixels of {some(map(show_value, sorted(self.strays)), 4)} take the nearest"]
        return "; ".join(
            [*(f"{some(each, 4)} = {names[label]}" for label, each in values.items()), *strays[: len(self.strays)]]
        )


@dataclass
class MaskFacts:
    """What a rule is given: the survey of the masks, and the settings that bear on them."""

    survey: Survey
    data: DataConfig
    names: Sequence[str]
    """`data.classes`, or the names in a file beside the masks."""
    one_class: bool
    """Whether these masks are a class's own folder or page."""
    remarks: Sequence[str] = ()
    """What else a question should say."""

    def __post_init__(self) -> None:
        self.target = self.data.target
        self.ignored = {parse_value(text) for text in self.data.ignore or ()}
        self.named = {parse_value(text) for text in (*(self.data.values or ()), *self.data.legend) if text != OTHER}
        self.ignored |= self._unmeasured()
        self.strays = self._strays()
        self.found = sorted(set(self.survey.pixels) - self.ignored - self.strays)
        # Where black is painted on a clear ground, it is the object.
        black_is_paint = any({CLEAR, ZERO} <= values for values in self.survey.files) and len(self.found) == 2
        self.grounds = ({CLEAR} if black_is_paint else {CLEAR, ZERO}) - self.ignored
        if ZERO not in self.survey.pixels:
            self.grounds |= self.survey.no_data - self.ignored
        self.drawn = [value for value in self.found if value not in self.grounds]
        """The values that are neither the background nor ignored."""
        self.numbers = [value[0] for value in self.drawn] if all(map(is_number, self.drawn)) else []
        """The drawn values as plain numbers. It is empty if any of them is a colour."""

    def _unmeasured(self) -> set[Value]:
        """The files' no-data values, unless a setting names them, or they must be the background or the one class.

        `gdal_rasterize` often declares the background as no data, and a mask may have been saved with its image's tags.
        """
        survey, named = self.survey, self.named
        marks = survey.no_data - named
        is_ground = ZERO in marks and survey.share(ZERO) > 0.5
        has_enough = len(survey.pixels.keys() - marks) > 1 or bool(named)
        return marks - {ZERO} if is_ground else marks if has_enough else set()

    def _strays(self) -> set[Value]:
        """Values that only a few specks in a few files have. The next index of a sequence may be a rare class."""
        survey, named = self.survey, self.named
        files = Counter(value for values in survey.files for value in values)
        specks = {
            value
            for value, pixels in survey.pixels.items()
            if not survey.solid[value]
            and pixels <= _SPECK * files[value]
            and files[value] <= max(min(3, len(survey.files) / 3), len(survey.files) / 10, 1)
        } - {ZERO, CLEAR, *named, *self.ignored}
        kept = {
            value: pixels
            for value, pixels in survey.pixels.items()
            if value not in {ZERO, CLEAR, *specks, *self.ignored}
        }
        if not kept or survey.lossy or len(kept) > _MOST_IN_A_LEGEND:
            return set()
        if all(map(is_number, kept)) and (top := max(kept)[0]) < 32:
            specks = {
                value for value in specks if not (is_number(value) and 0 < value[0] <= max(top + 8, len(self.names)))
            }
        return specks if 100 * sum(survey.pixels[value] for value in specks) < sum(kept.values()) else set()

    def meaning(self, named: Mapping[Value, str], classes: Iterable[str] = ()) -> Meaning:
        """The meaning in which these values have these classes. The background and `data.ignore` are added."""
        named = dict.fromkeys(self.grounds.intersection(self.found), BACKGROUND) | dict(named)
        named |= {ZERO: BACKGROUND} if self.survey.lossy and BACKGROUND not in named.values() else {}
        named |= dict.fromkeys(self.ignored, IGNORE)
        special = {IGNORE: IGNORED, BACKGROUND: NO_CLASS}
        classes = list(dict.fromkeys([*classes, *(name for name in named.values() if name not in special)]))
        labels = special | {name: label for label, name in enumerate(classes)}
        return Meaning(classes, {value: labels[name] for value, name in named.items()})

    def single(self, values: Iterable[Value]) -> Meaning:
        """The meaning in which these values are all one class."""
        names = self.own_names or [ONLY_CLASS]
        return self.meaning(dict.fromkeys(values, names[0]), names)

    @property
    def own_names(self) -> Sequence[str]:
        """The names, less a first one that stands for the background."""
        return self.names[1:] if self.names and plain(self.names[0]) in BACKGROUND_NAMES else self.names

    def ambiguous(self, cause: str, *offers: Offer, otherwise: str = "") -> CloudsegError:
        """The error for masks that could mean several things."""
        causes = [f"The masks in {self.survey.place} hold {self.survey}.", cause, *self.remarks]
        return ask(self.data, " ".join(causes), *offers, otherwise=otherwise)

    def ignoring(self, value: Value) -> Offer:
        return {"ignore": [*self.data.ignore, show_value(value)] if self.data.ignore else show_value(value)}

    def setting(self, values: Sequence[Value], background: Value | None = None) -> Offer:
        """The `data.values` which gives each of these values a class."""
        classes = [value for value in values if value != background]
        names = self.own_names if len(self.own_names) == len(classes) else [f"class{n + 1}" for n in range(len(values))]
        ground = {show_value(background): BACKGROUND} if background else {}
        return {"values": ground | dict(zip(map(show_value, classes[:40]), names))}
