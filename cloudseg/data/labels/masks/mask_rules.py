"""What the values in a data set's masks mean. `RULES` is the whole table, as docs/images-and-labels.md has it.

Each rule looks at the survey of all the masks. It gives their meaning, or stops with the setting that would settle
it, or passes. The first rule that does not pass decides.
"""

from collections import Counter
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
    values_setting,
)
from cloudseg.data.cases.catalog import MAX_CLASSES
from cloudseg.data.labels.masks.meaning import Meaning, Question
from cloudseg.data.labels.masks.survey import Survey
from cloudseg.system.errors import CloudsegError, some

WHITE = number(255)
_FULL_STRENGTH = {number(1), number(254), WHITE, number(65535)}
"""What programs write for "yes" in a mask of one class."""
Rule = Callable[[Question], Meaning | None]


def inherited(ask: Question) -> Meaning | None:
    """These masks go with a run whose values have their meaning already."""
    if not ask.data.legend:
        return None
    named = {parse_value(text): name for text, name in ask.data.legend.items()}
    survey = ask.survey
    if unknown := [
        value for value in ask.drawn if value not in named and value not in survey.soft and not survey.lossy
    ]:
        raise ask.ambiguous(
            f"The run's own masks do not hold {some(map(show_value, unknown))}.",
            "Say what the values of both mean with data.values.",
        )
    return ask.meaning(named)


def told(ask: Question) -> Meaning | None:
    """`data.values` says what the values mean."""
    if not ask.data.values:
        return None
    by_position = dict(enumerate(ask.own_names, 1))
    given = {
        key: by_position.get(int(name), name) if name.isdecimal() else name for key, name in ask.data.values.items()
    }
    other = given.pop(OTHER, None)
    named = {parse_value(key): name for key, name in given.items()}
    survey = ask.survey
    exact = set(named) | ask.ignored | ({ZERO} if survey.lossy else set())
    unlisted = [value for value in ask.drawn if value not in named]
    if survey.lossy:
        unlisted = [value for value in unlisted if min(np.abs(np.subtract(value, e)).max() for e in exact) > 127]
    elif not other and len(survey.soft.intersection(unlisted)) > 1:
        unlisted = [value for value in unlisted if value not in survey.soft]
    if (
        not other
        and len(unlisted) == 1
        and BACKGROUND not in named.values()
        and not ask.grounds & set(ask.found) - set(named)
    ):
        other = BACKGROUND
    if unlisted and not other:
        raise ask.ambiguous(
            f"data.values does not name {some(map(show_value, unlisted))}.",
            f"Add each with its class, or {OTHER}:{BACKGROUND} for all the rest, or leave one out with data.ignore.",
        )
    classes = [name for name in [*given.values(), other] if name and name not in (BACKGROUND, IGNORE)]
    if not classes or (ask.data.classes and set(classes) - set(ask.names)):
        raise CloudsegError("data.values must name a class, and only those of data.classes if that is set.")
    first = (ask.names if ask.target.task.exclusive else ask.own_names) if ask.data.classes else []
    meaning = ask.meaning(named | dict.fromkeys(unlisted, other or BACKGROUND), [*first, *classes])
    if (absent := set(named) - set(survey.pixels) - {ZERO}) and not survey.lossy:
        meaning.warnings.append(f"No mask holds {some(map(show_value, sorted(absent)))}, which data.values names.")
    return meaning


def not_a_class(ask: Question) -> None:
    """A negative number or NaN marks pixels without a label, or else the background."""
    for value in ask.drawn:
        if value == NAN or value[0] < 0:
            text = show_value(value)
            cure = f"Add data.ignore={text} to leave it out, or say what it is with {ask.setting(ask.drawn, value)}"
            raise ask.ambiguous(f"{text} is not a class's number.", cure)


def white_palette(ask: Question) -> None:
    """Index 0 is white and index 1 is black, so either could be the object."""
    colours = ask.survey.colours
    if len(ask.found) == 2 and colours.get(ZERO, ZERO) != ZERO and colours.get(ask.found[1]) == ZERO:
        raise ask.ambiguous(
            f"Their palette shows index 0 as {show_value(colours[ZERO])} and {show_value(ask.found[1])} as black, so "
            "index and colour disagree on which is the object.",
            f"Say which with {ask.setting(ask.drawn, ZERO)} or {ask.setting([ZERO], ask.found[1])}",
        )


def one_class_saved_in_several_ways(ask: Question) -> Meaning | None:
    """Each file by itself shows one class: as 1, as 255, or as 255 with soft edges. Only together do they differ."""
    drawn = set(ask.drawn)
    files = [(values & drawn, values & ask.grounds) for values in ask.survey.files if values & drawn]
    plain = {value for values, ground in files if len(values) == 1 and ground for value in values & _FULL_STRENGTH}
    ramp = {value for values, _ in files if len(values) > 1 or not values <= plain for value in values} - {WHITE}
    if len(ask.own_names) > 1 or ask.survey.lossy or not plain or len(drawn) < 2:
        return None
    if ramp and not (WHITE in drawn and _is_a_ramp(ramp, ask)):
        return None
    top = WHITE if ramp else max(plain)
    return replace(ask.single([top]), alone=frozenset(plain - {top}))


def _is_a_ramp(values: set[Value], ask: Question) -> bool:
    """Whether these are many grey levels below white, which lie mostly along the edges of each other."""
    survey = ask.survey
    pixels, solid, beside = (
        sum(each[value] for value in values) for each in (survey.pixels, survey.solid, survey.beside_others)
    )
    greys = bool(ask.numbers) and not survey.colours and len(values) >= 6 and 32 <= max(values)[0] < 255
    return greys and 4 * solid < pixels < 2 * beside


def soft_edges(ask: Question) -> Meaning | None:
    """One class that was blurred or resized has a ramp of values along its edges. It is cut at half."""
    ramp = [value for value in ask.drawn[:-1] if value in ask.survey.soft]
    indices = bool(ask.numbers) and all(each % 1 == 0 for each in ask.numbers) and ask.numbers[-1] < 32
    halfway = len(ask.numbers) == 2 and abs(2 * ask.numbers[0] - ask.numbers[1]) <= 2 and len(ramp) == 1
    if indices or ask.survey.colours or not (len(ramp) > 1 or halfway):
        return None
    if ask.target.task.learns_objects and not _fades_from_the_top(ask):
        return None  # These are numbers of thin objects that touch.
    solid = [value for value in ask.drawn if value not in ask.survey.soft] or ask.drawn[-1:]
    on_ramp = np.abs(np.cross(ask.drawn, ask.drawn[-1])).max() <= 4 * max(ask.drawn[-1])  # Shades of one colour.
    if solid == ask.drawn[-1:] and on_ramp and not halfway and ask.grounds & set(ask.found):
        return ask.single(solid)
    if ask.numbers and ask.numbers[-1] == 255 and ask.numbers[-2] < 32:
        return None  # These are thin classes, beside 255.
    if len(solid) > 40 or (ask.numbers and len(ask.numbers) >= ask.numbers[-1] - 1 and len(solid) > 2):
        return None  # These are indices, of which some are thin.
    raise ask.ambiguous(
        "Some values lie only along edges, so the masks seem to have soft edges.",
        f"Name the true ones, and each pixel takes the nearest: {ask.setting(solid)}",
    )


def _fades_from_the_top(ask: Question) -> bool:
    """Whether the highest value is the body that the others are the edges of, and not just the last object's number."""
    *rest, top = ask.drawn
    pixels = ask.survey.pixels
    with_rest = [values for values in ask.survey.files if not values.isdisjoint(rest)]
    counts_up = ask.numbers == list(range(1, len(ask.drawn) + 1)) and top not in _FULL_STRENGTH
    is_everywhere = sum(top in values for values in with_rest) > len(with_rest) / 2
    return is_everywhere and not counts_up and pixels[top] > 2 * max(pixels[value] for value in rest)


def no_background(ask: Question) -> None:
    """No mask holds 0, so another value must be the background, unless every value is a class."""
    has_ground = ask.grounds & set(ask.found) or ZERO in ask.ignored
    all_named = bool(ask.numbers) and ask.numbers[-1] <= len(ask.own_names)
    if not (has_ground or all_named or ask.target.task.exclusive or (ask.one_class and len(ask.drawn) < 2)):
        commonest = max(ask.drawn, key=ask.survey.share, default=None)
        raise ask.ambiguous(
            "No mask holds 0 or black, so the background is not known.",
            f"If it is the commonest value, add {ask.setting(ask.drawn, commonest)}",
        )


def black_on_clear(ask: Question) -> None:
    """Black lies beside both clear pixels and other colours, so it could be paint or the background."""
    if ZERO in ask.grounds and any({CLEAR, ZERO} <= values for values in ask.survey.files):
        raise ask.ambiguous(
            "Black could be a class or the background.",
            f"Say which with {ask.setting([ZERO, *ask.drawn])} or {ask.setting(ask.drawn, ZERO)}",
        )


def one_value(ask: Question) -> Meaning | None:
    """Masks of 0 and 1, of 0 and 255, or of one colour, have one class. So has a class's own folder."""
    if ask.one_class and all(len(values.intersection(ask.drawn)) < 2 for values in ask.survey.files):
        return ask.single(ask.drawn)
    if len(ask.drawn) > 1 or (ask.target.task.exclusive and ask.numbers != [255] and ask.numbers):
        return None
    as_index = ask.numbers not in ([], [0], [255]) and len(ask.own_names) != 1 and not ask.survey.lossy
    return None if as_index and (ask.numbers != [1] or ask.own_names) else ask.single(ask.drawn)


def object_numbers(ask: Question) -> Meaning | None:
    """Each object has a value of its own: 1 to n in every mask, or values that no two masks share."""
    if ask.target.task.learns_objects and len(ask.own_names) < 2 and not ask.survey.lossy:
        return ask.single(ask.drawn)
    sets = [drawn for values in ask.survey.files if (drawn := values.intersection(ask.drawn))]
    lengths = Counter(map(len, sets))
    counting = len(ask.numbers) > 3 and all(max(each)[0] == len(each) for each in sets)
    counting = counting and lengths[len(ask.numbers)] <= len(sets) / 2  # Classes may all be in most images.
    # Where most masks have one object, a number that is skipped here and there changes nothing.
    several = [each for each in sets if max(each)[0] > 1]
    mostly_one = len(ask.numbers) > 3 and 2 * len(several) < len(sets)
    counting |= mostly_one and sum(map(len, several)) > 0.9 * sum(max(each)[0] for each in several)
    unshared = len(sets) > 2 and 2 * len(sets) <= len(ask.drawn) >= 0.9 * sum(map(len, sets))
    if len(ask.drawn) > MAX_CLASSES or ((counting or unshared) and not ask.names):
        raise ask.ambiguous(
            "They look like object numbers, not classes.",
            f"For one class, add {values_setting({OTHER: 'object'})}, and task=instances to keep the objects apart. "
            "If they are classes, name them in data.classes.",
        )
    return None


def colours(ask: Question) -> Meaning | None:
    """Each colour is a class, named after it. JPEG blurs colours, and a list of names does not say which is which."""
    if ask.numbers and not ask.survey.lossy:
        return None
    drawn = ask.drawn[::-1]  # Red, green, blue.
    if ask.survey.lossy or ask.own_names or WHITE in drawn or max(map(max, drawn)) == 1:
        cause = "JPEG has blurred these colours." if ask.survey.lossy else "Each of these colours needs its class."
        raise ask.ambiguous(cause, f"Add {ask.setting(drawn)}, with data.ignore for any that is left out.")
    return ask.meaning({value: "#" + "".join(f"{int(part):02x}" for part in value) for value in drawn})


def beside_255(ask: Question) -> None:
    """255 beside other values could be a class, the foreground or pixels to ignore."""
    if WHITE in ask.drawn and len(ask.names) < 255:
        if all(len(values.intersection(ask.drawn)) < 2 for values in ask.survey.files):
            raise ask.ambiguous(
                "No mask holds two of these beside the background, so they could be one class or several.",
                f"For one, add {values_setting({OTHER: 'object'})}. Else name the classes: {ask.setting(ask.drawn)}",
            )
        raise ask.ambiguous(
            f"They have 255 beside {some(f'{each:g}' for each in ask.numbers[:-1])}, so it could mean a class or "
            "pixels to ignore.",
            f"Add data.ignore=255 to leave it out of loss and score, or name the classes: {ask.setting(ask.drawn)}",
        )


def indices(ask: Question) -> Meaning:
    """Each number is a class, and `data.classes` names them in order: from 1, or from 0 with `task=multiclass`."""
    multiclass = ask.target.task.exclusive
    values = [value for value in ask.found if value != CLEAR] if multiclass else ask.drawn
    if not ask.names:
        return ask.meaning({value: show_value(value) for value in values})
    from_0 = multiclass and ZERO not in ask.ignored and len(ask.names) > ask.numbers[-1]
    names = ask.names if from_0 else ask.own_names
    by_value = {number(index): name for index, name in enumerate(names, 0 if from_0 else 1)}
    if unnamed := [value for value in ask.drawn if value not in by_value]:
        raise ask.ambiguous(
            f"They have the index {show_value(unnamed[-1])}, but data.classes names only {len(names)}.",
            f"Name every class in order, or leave one out with data.ignore, or use {ask.setting(ask.drawn)}",
        )
    if ask.data.classes and not multiclass and names == ask.names and len(names) == ask.numbers[-1] + 1:
        raise ask.ambiguous(
            f"data.classes starts at index 1, so '{names[0]}' is the value 1 and no mask has '{names[-1]}'.",
            f"If '{names[0]}' is the value 0, take it off the list, or add task=multiclass to make it a class. If "
            f"not, add {values_setting({show_value(value): by_value[value] for value in ask.drawn})}",
        )
    return ask.meaning(by_value, [name for value, name in by_value.items() if value not in ask.ignored])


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


def meaning_of(survey: Survey, data: DataConfig, names: Sequence[str], one_class: bool = False) -> Meaning:
    ask = Question(survey, data, names, one_class)
    meaning = next(filter(None, (rule(ask) for rule in RULES)))
    if (absent := ask.ignored - set(survey.pixels)) and not (survey.lossy or one_class):
        meaning.warnings.append(f"No mask holds {some(map(show_value, sorted(absent)))}, which data.ignore names.")
    classes = {value: meaning.classes[label] for value, label in meaning.labels.items() if label >= 0}
    if len(meaning.classes) > 1 and (speckled := survey.speckled & set(classes)):
        quoted = dict.fromkeys(repr(name) for value, name in classes.items() if value in speckled | survey.soft)
        cause = f"The classes {some(quoted, 12)} are speckled, as colours are after dithering into a palette."
        if survey.colours and not (data.values or data.legend):
            cure = "Save the masks again without it, or give the values that belong together one class:"
            raise ask.ambiguous(cause, f"{cure} {ask.setting(ask.drawn)}")
        meaning.warnings.append(cause)
    return meaning
