"""The scores, logs and catalogs of earlier releases."""

import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.formats.reading import Reading
from cloudseg.scoring.counts import Arrays, dice_points

_MARKS = "+~"
"""What ended the hash of an image that a still earlier release had misread."""


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    summary = {"absent": [], "unrelated": None} | summary
    if "metric" in summary:  # The first release scored by Dice alone.
        return summary

    def copied(values: dict[str, Any]) -> dict[str, Any]:
        return values | {f"score{kind}": values[f"dice{kind}"] for kind in ("", "_plain", "_empty")}

    by_class = {label: copied(values) for label, values in summary["by_class"].items()}
    return copied(summary) | {"metric": "dice", "by_class": by_class}


def with_score(row: dict[str, Any]) -> dict[str, Any]:
    """A row of a log, or an example, with its `score`."""
    return row if "score" in row else row | {"score": row["dice"]}


def upgraded_examples(examples: dict[str, Any]) -> dict[str, Any]:
    return examples | {kind: list(map(with_score, examples[kind])) for kind in ("best", "worst")}


def upgraded_counts(arrays: Arrays) -> Arrays:
    dice = arrays["plain"]
    return {"plain_points": dice_points(dice), "object_points": np.zeros((*dice.shape, 0, 2))} | arrays


def upgraded_reading(reading: dict[str, Any]) -> dict[str, Any]:
    """A pack's reading, where a window from 0 was a `white_level`."""
    rest = {name: value for name, value in reading.items() if name != "white_level"}
    white = not reading.get("volume_windows") and reading.get("white_level")
    return rest | {"window": [(0, white)]} if white else rest


def upgraded_catalog(catalog: Catalog, settings: dict[str, Any]) -> Catalog:
    """The catalog of a run of version 1. `settings` are the content of its `config.yaml`."""
    reading = upgraded_reading(asdict(catalog.reading) | {"white_level": settings["data"].get("white_level")})
    are_categories = any(re.fullmatch(r"Labels: .* COCO files?\.", note) for note in catalog.notes)
    return replace(
        catalog,
        entries=[replace(each, digest=each.digest.rstrip(_MARKS)) for each in catalog.entries],
        reading=Reading.from_dict(reading),
        legend=_legend_of(catalog),
        categories=catalog.legend if are_categories else {},
    )


def _legend_of(catalog: Catalog) -> dict[str, str]:
    """What the masks' values mean. The releases that kept no legend said it in a note."""
    if catalog.legend or catalog.target.keeps_objects:
        return catalog.legend
    text = next((note for note in catalog.notes if note.startswith("Mask values:")), "")
    names = {BACKGROUND: BACKGROUND, "ignored": IGNORE} | {repr(name): name for name in catalog.classes}
    found = {name: re.search(rf"[:;] ([\d./]+)[^=;]* = {re.escape(shown)}[;.]", text) for shown, name in names.items()}
    return {match[1]: name for name, match in found.items() if match}
