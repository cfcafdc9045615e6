"""Which of a data set's problems stop the work, and which only leave an image out."""

from collections.abc import Sequence
from dataclasses import replace

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problem, ProblemKind
from cloudseg.data.files.listing import means
from cloudseg.data.sources.source import Source
from cloudseg.system.errors import counted, listing, refuse, some, warn


def names(known_bad: str, image: str) -> bool:
    """Whether an item of `data.known_bad`, which may end in `*`, is for an image."""
    return means(known_bad, image) or (known_bad.endswith("*") and image.startswith(known_bad[:-1]))


def is_known_bad(data: DataConfig, image: str | None) -> bool:
    """Whether `data.known_bad` names an image."""
    return bool(image) and any(names(each, image or "") for each in data.known_bad)


def stopping_problems(source: Source, faults: Sequence[Problem]) -> list[Problem]:
    """The problems that the settings do not excuse. `faults` are the images that did not decode."""
    data = source.data
    images = [] if data.skip_bad else [*source.problems.of(ProblemKind.IMAGE), *faults]
    return source.problems.of(ProblemKind.LABEL) + [each for each in images if not is_known_bad(data, each.image)]


def refuse_problems(source: Source, problems: Sequence[object], *remarks: str) -> None:
    """Raise an error that lists any problems, and offers the settings that may get round them."""
    if problems:
        can_skip = not (source.data.skip_bad or source.problems.of(ProblemKind.LABEL))
        offers = source.problems.offers + [{"skip_bad": True}] * can_skip
        cure = f"Mend or replace them{', or leave the bad images out' * bool(offers)}."
        cause = f"{listing(problems, source.place)}\n{' '.join([*remarks, cure])}"
        raise ask(source.data, cause, *offers)


def accepted(source: Source, catalog: Catalog, faults: Sequence[Problem]) -> Catalog:
    """The catalog with its warnings and skipped images recorded. Raises an error that lists any other problem."""
    found = source.problems
    skipped = [problem.text for problem in (*found.of(ProblemKind.IMAGE), *faults)]
    refuse_problems(source, stopping_problems(source, faults), *found.warnings)
    if not catalog.entries:
        refuse(skipped or ["no image is labelled"], source.place, "No usable image is left.")
    warnings = list(found.warnings)
    if skipped:
        warnings.append(f"Skipped {counted(len(skipped), 'bad image')}: {some(skipped)}.")
    if duplicates := found.of(ProblemKind.DUPLICATE):
        warnings.append(f"Took the union of {counted(len(duplicates), 'duplicate')}: {some(duplicates, 3)}.")
    for message in warnings:
        warn(message)
    bad_images = [*catalog.bad_images, *(fault.image or "" for fault in faults)]
    return replace(catalog, skipped=skipped, warnings=warnings, bad_images=bad_images)
