"""What the values in a data set's masks mean. `RULES` is the whole table, as docs/images-and-labels.md has it.

Each rule looks at the survey of all the masks. It gives their meaning, or stops with the setting that would settle
it, or passes. The first rule that does not pass decides.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import (
    BACKGROUND,
    CLEAR,
    IGNORE,
    NAN,
    OTHER,
    ZERO,
    Value,
    number,
    parse_value,
    show_value,
)
from cloudseg.data.cases.catalog import MAX_CLASSES
from cloudseg.data.labels.masks.meaning import MaskFacts, Meaning
from cloudseg.data.labels.masks.survey import Survey
from cloudseg.data.labels.object_numbers import AS_OBJECTS, AS_ONE_CLASS, CAUSE, OTHERWISE, are_unshared, count_up
from cloudseg.system.errors import CloudsegError, some

WHITE = number(255)
_FULL_STRENGTH = {number(1), number(254), WHITE, number(65535)}
"""What programs write for "yes" in a mask of one class."""
Rule = Callable[[MaskFacts], Meaning | None]


def inherited(facts: MaskFacts) -> Meaning | None:
    """The values have their meaning already: from a run that these masks go with, or from a file of names."""
    if not facts.data.legend:
        return None
    named = {parse_value(text): name for text, name in facts.data.legend.items()}
    survey = facts.survey
    if unknown := [
        value for value in facts.drawn if value not in named and value not in survey.soft and not survey.lossy
    ]:
        raise facts.ambiguous(
            f"Neither the run's own masks nor a file of names has {some(map(show_value, unknown))}.",
            *([facts.ignoring(unknown[0])] if len(unknown) == 1 and not facts.data.split else []),
            otherwise="Say what all the values mean with data.values.",
        )
    return facts.meaning(named)


def told(facts: MaskFacts) -> Meaning | None:
    """`data.values` says what the values mean."""
    if not facts.data.values:
        return None
    by_position = dict(enumerate(facts.own_names, 1))
    given = {
        key: by_position.get(int(name), name) if name.isdecimal() else name for key, name in facts.data.values.items()
    }
    other = given.pop(OTHER, None)
    named = {parse_value(key): name for key, name in given.items()}
    survey = facts.survey
    exact = set(named) | facts.ignored | ({ZERO} if survey.lossy else set())
    unlisted = [value for value in facts.drawn if value not in named]
    if survey.lossy:
        unlisted = [value for value in unlisted if min(np.abs(np.subtract(value, e)).max() for e in exact) > 127]
    elif not other and len(survey.soft.intersection(unlisted)) > 1:
        unlisted = [value for value in unlisted if value not in survey.soft]
    if (
        not other
        and len(unlisted) == 1
        and BACKGROUND not in named.values()
        and not facts.grounds & set(facts.found) - set(named)
    ):
        other = BACKGROUND
    if unlisted and not other:
        raise facts.ambiguous(
            f"data.values does not name {some(map(show_value, unlisted))}.",
            otherwise=(
                f"Add each with its class, or {OTHER}:{BACKGROUND} for all the rest, or leave one out with data.ignore."
            ),
        )
    classes = [name for name in [*given.values(), other] if name and name not in (BACKGROUND, IGNORE)]
    if not classes or (facts.data.classes and set(classes) - set(facts.names)):
        raise CloudsegError("data.values must name a class, and only those of data.classes if that is set.")
    first = (facts.names if facts.target.task.exclusive else facts.own_names) if facts.data.classes else []
    meaning = facts.meaning(named | dict.fromkeys(unlisted, other or BACKGROUND), [*first, *classes])
    if (absent := set(named) - set(survey.pixels) - {ZERO}) and not survey.lossy:
        meaning.warnings.append(f"No mask holds {some(map(show_value, sorted(absent)))}, which data.values names.")
    return meaning


def not_a_class(facts: MaskFacts) -> None:
    """A negative number or NaN marks pixels without a label, or else the background."""
    for value in facts.drawn:
        if value == NAN or value[0] < 0:
            cause = f"{show_value(value)} is not a class's number, so it is to be ignored or is the background."
            raise facts.ambiguous(cause, facts.ignoring(value), facts.setting(facts.drawn, value))


def white_palette(facts: MaskFacts) -> None:
    """Index 0 is white and index 1 is black, so either could be the object."""
    colours = facts.survey.colours
    if len(facts.found) == 2 and colours.get(ZERO, ZERO) != ZERO and colours.get(facts.found[1]) == ZERO:
        raise facts.ambiguous(
            f"Their palette shows index 0 as {show_value(colours[ZERO])} and {show_value(facts.found[1])} as black, so "
            "index and colour disagree on which is the object.",
            facts.setting(facts.drawn, ZERO),
            facts.setting([ZERO], facts.found[1]),
        )


def one_class_saved_in_several_ways(facts: MaskFacts) -> Meaning | None:
    """Each file by itself shows one class: as 1, as 255, or as 255 with soft edges. Only together do they differ."""
    drawn = set(facts.drawn)
    files = [(values & drawn, values & facts.grounds) for values in facts.survey.files if values & drawn]
    plain = {value for values, ground in files if len(values) == 1 and ground for value in values & _FULL_STRENGTH}
    ramp = {value for values, _ in files if len(values) > 1 or not values <= plain for value in values} - {WHITE}
    if len(facts.own_names) > 1 or facts.survey.lossy or not plain or len(drawn) < 2:
        return None
    if ramp and not (WHITE in drawn and _is_a_ramp(ramp, facts)):
        return None
    top = WHITE if ramp else max(plain)
    return replace(facts.single([top]), alone=frozenset(plain - {top}))


def _is_a_ramp(values: set[Value], facts: MaskFacts) -> bool:
    """Whether these are grey levels below white, many or in few files, which lie mostly along each other."""
    survey = facts.survey
    pixels, solid, beside = (
        sum(each[value] for value in values) for each in (survey.pixels, survey.solid, survey.beside_others)
    )
    is_rare = 2 * sum(not values.isdisjoint(each - _FULL_STRENGTH) for each in survey.files) < len(survey.files)
    has_many = len(values) >= 6 or (is_rare and not solid)
    greys = bool(facts.numbers) and not survey.colours and has_many and 32 <= max(values)[0] < 255
    return greys and 4 * solid < pixels < 2 * beside


def soft_edges(facts: MaskFacts) -> Meaning | None:
    """One class that was blurred or resized has a ramp of values along its edges. It is cut at half."""
    ramp = [value for value in facts.drawn[:-1] if value in facts.survey.soft]
    indices = bool(facts.numbers) and all(each % 1 == 0 for each in facts.numbers) and facts.numbers[-1] < 32
    halfway = len(facts.numbers) == 2 and abs(2 * facts.numbers[0] - facts.numbers[1]) <= 2 and len(ramp) == 1
    if indices or facts.survey.colours or not (len(ramp) > 1 or halfway):
        return None
    if facts.target.task.learns_objects and not _fades_from_the_top(facts):
        return None  # These are numbers of thin objects that touch.
    solid = [value for value in facts.drawn if value not in facts.survey.soft] or facts.drawn[-1:]
    on_ramp = np.abs(np.cross(facts.drawn, facts.drawn[-1])).max() <= 4 * max(facts.drawn[-1])  # Shades of one colour.
    if solid == facts.drawn[-1:] and on_ramp and not halfway and facts.grounds & set(facts.found):
        return facts.single(solid)
    if facts.numbers and facts.numbers[-1] == 255 and facts.numbers[-2] < 32:
        return None  # These are thin classes, beside 255.
    if len(solid) > 40 or (facts.numbers and len(facts.numbers) >= facts.numbers[-1] - 1 and len(solid) > 2):
        return None  # These are indices, of which some are thin.
    raise facts.ambiguous(
        "Some values lie only along edges, so the masks seem to have soft edges. Once the true values are named, "
        "each pixel takes the nearest.",
        {"values": dict.fromkeys(map(show_value, facts.drawn), "class1")} if halfway else facts.setting(solid),
        *([facts.ignoring(ramp[0]), facts.setting(facts.drawn)] if len(ramp) < 4 and ramp else []),
    )


def _fades_from_the_top(facts: MaskFacts) -> bool:
    """Whether the highest value is the body that the others are the edges of, and not just the last object's number."""
    *rest, top = facts.drawn
    pixels = facts.survey.pixels
    with_rest = [values for values in facts.survey.files if not values.isdisjoint(rest)]
    counts_up = facts.numbers == list(range(1, len(facts.drawn) + 1)) and top not in _FULL_STRENGTH
    is_everywhere = sum(top in values for values in with_rest) > len(with_rest) / 2
    return is_everywhere and not counts_up and pixels[top] > 2 * max(pixels[value] for value in rest)


def no_background(facts: MaskFacts) -> None:
    """No mask holds 0, so another value must be the background, unless every value is a class."""
    has_ground = facts.grounds & set(facts.found) or ZERO in facts.ignored
    all_named = bool(facts.numbers) and facts.numbers[-1] <= len(facts.own_names)
    if not (has_ground or all_named or facts.target.task.exclusive or (facts.one_class and len(facts.drawn) < 2)):
        commonest = max(facts.drawn, key=facts.survey.share, default=None)
        raise facts.ambiguous(
            "No mask holds 0 or black, so the background is not known.",
            facts.setting(facts.drawn, commonest),
            {"task": "multiclass"},
        )


def black_on_clear(facts: MaskFacts) -> None:
    """Black lies beside both clear pixels and other colours, so it could be paint or the background."""
    if ZERO in facts.grounds and any({CLEAR, ZERO} <= values for values in facts.survey.files):
        raise facts.ambiguous(
            "Black could be a class or the background.",
            facts.setting([ZERO, *facts.drawn]),
            facts.setting(facts.drawn, ZERO),
        )


def one_value(facts: MaskFacts) -> Meaning | None:
    """Masks of 0 and 1, of 0 and 255, or of one colour, have one class. So has a class's own folder."""
    if facts.one_class and all(len(values.intersection(facts.drawn)) < 2 for values in facts.survey.files):
        return facts.single(facts.drawn)
    if len(facts.drawn) > 1 or (facts.target.task.exclusive and facts.numbers != [255] and facts.numbers):
        return None
    as_index = facts.numbers not in ([], [0], [255]) and len(facts.own_names) != 1 and not facts.survey.lossy
    return None if as_index and (facts.numbers != [1] or facts.own_names) else facts.single(facts.drawn)


def object_numbers(facts: MaskFacts) -> Meaning | None:
    """Each object has a value of its own: 1 to n in every mask, or values that no two masks share."""
    if facts.target.task.learns_objects and len(facts.own_names) < 2 and not facts.survey.lossy:
        return facts.single(facts.drawn)
    sets = [drawn for values in facts.survey.files if (drawn := values.intersection(facts.drawn))]
    counting = bool(facts.numbers) and count_up([{value[0] for value in each} for each in sets])
    if len(facts.drawn) > MAX_CLASSES or ((counting or are_unshared(sets)) and not facts.names):
        void = dict(facts.ignoring(WHITE)) if facts.numbers[-2:-1] < [200] and WHITE in facts.drawn else {}
        raise facts.ambiguous(f"They {CAUSE}", {**AS_ONE_CLASS, **void}, {**AS_OBJECTS, **void}, otherwise=OTHERWISE)
    return None


def colours(facts: MaskFacts) -> Meaning | None:
    """Each colour is a class, named after it. JPEG blurs colours, and a list of names does not say which is which."""
    if facts.numbers and not facts.survey.lossy:
        return None
    drawn = facts.drawn[::-1]  # Red, green, blue.
    if facts.survey.lossy or facts.own_names or WHITE in drawn or max(map(max, drawn)) == 1:
        cause = "JPEG has blurred these colours." if facts.survey.lossy else "Each of these colours needs its class."
        raise facts.ambiguous(cause, facts.setting(drawn), otherwise="Any class may be renamed, or be named ignore.")
    return facts.meaning({value: "#" + "".join(f"{int(part):02x}" for part in value) for value in drawn})


def beside_255(facts: MaskFacts) -> None:
    """255 beside other values could be a class, the foreground or pixels to ignore."""
    if WHITE in facts.drawn and len(facts.names) < 255:
        if all(len(values.intersection(facts.drawn)) < 2 for values in facts.survey.files):
            raise facts.ambiguous(
                "No mask holds two of these beside the background, so they could be one class or several.",
                AS_ONE_CLASS,
                facts.setting(facts.drawn),
            )
        is_more_than_edges = facts.numbers[-2] < 32 or any(facts.survey.solid[value] for value in facts.drawn[:-1])
        offers = [facts.ignoring(WHITE), facts.setting(facts.drawn)]
        if not is_more_than_edges:
            offers = [{"values": {"255": "class1", OTHER: BACKGROUND}}, offers[1]]
        raise facts.ambiguous(
            f"They have 255 beside {some(f'{each:g}' for each in facts.numbers[:-1])}, so it could mean a class or "
            "pixels to ignore.",
            *(offers[::-1] if is_more_than_edges and facts.numbers[-2] >= 64 else offers),
        )


def indices(facts: MaskFacts) -> Meaning:
    """Each number is a class, and `data.classes` names them in order: from 1, or from 0 with `task=multiclass`."""
    multiclass = facts.target.task.exclusive
    values = [value for value in facts.found if value != CLEAR] if multiclass else facts.drawn
    if not facts.names:
        return facts.meaning({value: show_value(value) for value in values})
    from_0 = multiclass and ZERO not in facts.ignored and len(facts.names) > facts.numbers[-1]
    names = facts.names if from_0 else facts.own_names
    by_value = {number(index): name for index, name in enumerate(names, 0 if from_0 else 1)}
    if unnamed := [value for value in facts.drawn if value not in by_value]:
        raise facts.ambiguous(
            f"They have the index {show_value(unnamed[-1])}, but data.classes names only {len(names)}.",
            *([facts.ignoring(unnamed[0])] if len(unnamed) == 1 else []),
            otherwise="Or name every class, in order.",
        )
    if facts.data.classes and not multiclass and names == facts.names and len(names) == facts.numbers[-1] + 1:
        raise facts.ambiguous(
            f"data.classes starts at index 1, so '{names[0]}' is the value 1 and no mask has '{names[-1]}'.",
            {"task": "multiclass"},
            {"values": {show_value(value): by_value[value] for value in facts.drawn}},
            otherwise=f"If '{names[0]}' is the background, take it off the list.",
        )
    return facts.meaning(by_value, [name for value, name in by_value.items() if value not in facts.ignored])


RULES: list[Rule] = [
    inherited,
    told,
    not_a_class,
    white_palette,
    one_class_saved_in_several_ways,
    soft_edges,
    no_background,
    black_on_clear,
    one_value,
    object_numbers,
    colours,
    beside_255,
    indices,
]


def meaning_of(
    survey: Survey, data: DataConfig, names: Sequence[str], one_class: bool = False, remarks: Sequence[str] = ()
) -> Meaning:
    facts = MaskFacts(survey, data, names, one_class, remarks)
    meaning = next(filter(None, (rule(facts) for rule in RULES)))
    meaning.strays = frozenset(facts.strays)
    if (absent := facts.ignored - set(survey.pixels)) and not (survey.lossy or one_class):
        meaning.warnings.append(f"No mask holds {some(map(show_value, sorted(absent)))}, which data.ignore names.")
    classes = {value: meaning.classes[label] for value, label in meaning.labels.items() if label >= 0}
    if len(meaning.classes) > 1 and (speckled := survey.speckled & set(classes)):
        quoted = dict.fromkeys(repr(name) for value, name in classes.items() if value in speckled | survey.soft)
        cause = f"The classes {some(quoted, 12)} are speckled, as colours are after dithering into a palette."
        if survey.colours and not (data.values or data.legend):
            cure = "Save the masks again without it, or give the values that belong together one class."
            raise facts.ambiguous(cause, facts.setting(facts.drawn), otherwise=cure)
        meaning.warnings.append(cause)
    return meaning
