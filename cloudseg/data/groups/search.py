"""The search for relatives, within one data set or between two. What the pixels show is kept in the cache."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.data.files.listing import natural
from cloudseg.data.files.split_names import without_splits
from cloudseg.data.groups.copies import copies
from cloudseg.data.groups.frames import frames
from cloudseg.data.groups.keys import FACTS, FILE, GIVEN, OWNERS, SEQUENCE, Bond, bonds_by_keys
from cloudseg.data.groups.overlaps import overlaps
from cloudseg.data.groups.sets import Sets
from cloudseg.data.groups.traces import VERSION, Traces
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, write_json

_COPIES, _OVERLAPS, _FRAMES = "are copies of one picture", "show the same thing", "are neighbouring frames or slices"


IF_BY_CHANCE = "If names or numbers agree only by chance, data.groups=within compares two data sets by their pictures."


class Related(NamedTuple):
    groups: list[Bond]
    """Images that are all related to each other: by their keys, or as copies."""
    pairs: list[Bond]
    """Overlaps and neighbours. These form chains, whose ends may have nothing in common."""


def related_within(traces: Traces, cache: Path) -> Related:
    return _related(traces, None, cache)


def related_between(ours: Traces, theirs: Traces, cache: Path, groups: str = "auto") -> list[dict[int, str]]:
    """For each of `ours`, the positions of some of its relatives among `theirs`, with the reasons.

    `groups` is the key `data.groups`. It says what counts besides the pictures.
    """
    found = [dict[int, str]() for _ in ours.ids]
    if not (len(ours) and len(theirs)):
        return found
    sides = np.arange(len(ours) + len(theirs)) >= len(ours)
    kinds = {"auto": {*FACTS, *OWNERS} - {SEQUENCE}, "none": {FILE, GIVEN}, "within": {FILE}}[groups]
    related = _related(Traces.join([ours, theirs]), sides, cache, kinds)
    for rows, reason in (*related.groups, *related.pairs):
        others = dict.fromkeys((row - len(ours) for row in rows if sides[row]), reason)
        for row in (row for row in rows if not sides[row] and others):
            found[row] = others | found[row] if found[row] else others
    return found


def _related(traces: Traces, sides: np.ndarray | None, cache: Path, kinds: Collection[str] | None = None) -> Related:
    places = defaultdict(list)  # Each picture is looked at once, though many blocks or files may have it.
    for row, (view, bits) in enumerate(zip(traces.views, traces.hashes)):
        if bits.any():
            places[view or bits.tobytes(), sides is not None and bool(sides[row])].append(row)
    members = sorted(places.values(), key=lambda rows: natural(without_splits(traces.ids[rows[0]])))
    firsts = [rows[0] for rows in members]
    pairs = _by_pixels(traces.take(firsts), None if sides is None else sides[firsts], cache)
    same = Sets(len(traces))
    for rows in (*members, *([firsts[first], firsts[second]] for first, second in pairs[_COPIES])):
        same.join(rows)
    copied = defaultdict(list)
    for row, label in enumerate(same.labels.tolist()):
        copied[label].append(row)
    return Related(
        [*bonds_by_keys(traces.keys, kinds), *(Bond(rows, _COPIES) for rows in copied.values() if len(rows) > 1)],
        [
            Bond([*members[first], *members[second]], reason)
            for reason in (_OVERLAPS, _FRAMES)
            for first, second in pairs[reason]
        ],
    )


def _by_pixels(traces: Traces, sides: np.ndarray | None, cache: Path) -> dict[str, Any]:
    """The pairs of positions, for each reason."""
    content = hashlib.sha256(
        b"".join([traces.hashes.tobytes(), *traces.views, b"" if sides is None else sides.tobytes()])
    )
    path = cache / f"related-v{VERSION}" / f"{content.hexdigest()[:16]}.json"
    with suppress(CloudsegError):
        kept = read_json(path, VERSION, "")
        if kept.get("check") == digest_of(kept.get("pairs")):
            return dict(kept["pairs"])
    pairs = {_COPIES: copies(traces.hashes, traces.views), _OVERLAPS: [], _FRAMES: []}
    rows = [row for row, view in enumerate(traces.views) if view]
    # Scans of one organ all look alike, so only plain copies count among those.
    if len(rows) > 1 and not traces.is_of_slices and (sides is None or 0 < sides[rows].sum() < len(rows)):
        views = [traces.views[row] for row in rows]
        copied = set(pairs[_COPIES])
        found = {
            _OVERLAPS: overlaps(views, None if sides is None else sides[rows]),
            _FRAMES: frames(views, [pair in copied for pair in pairwise(rows)]),
        }
        pairs |= {reason: [(rows[first], rows[second]) for first, second in own] for reason, own in found.items()}
    with suppress(CloudsegError):
        write_json(path, VERSION, {"pairs": pairs, "check": digest_of(pairs)})
    return pairs
