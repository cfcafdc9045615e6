"""Keys: what an image shares with its relatives, such as a patient's number, a file's hash or a part of its name.

A key is `kind:hash`. Whether a kind of key means anything is judged from its counts alone. So a pack can carry keys
without telling any name.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

GIVEN, FILE, COLUMN, TAG, SEQUENCE = "given", "file", "column", "tag", "sequence"
NAME, ENTRY = "name", "entry"
"""These join nothing. They tell that two images have one name, or are one entry of one data set."""


class KeyKind(NamedTuple):
    reason: str
    """Words that may follow the names of two images that share such a key."""
    least: int = 1
    """How many different keys there have to be."""
    is_a_guess: bool = False
    """Whether most images must have such a key, and a name that merely comes again in another split does not count."""


_FOLDER = KeyKind("are in one numbered folder", 2, True)
FACTS = {
    GIVEN: KeyKind("are in one group"),
    FILE: KeyKind("are the same file"),
    "version": KeyKind("are Roboflow's versions of one picture"),
    "copy": KeyKind("are named as copies of one picture", is_a_guess=True),
}
OWNERS = {
    COLUMN: KeyKind("are of one patient, case or video in a table"),
    TAG: KeyKind("have one patient in their DICOM tags", 2),  # Anonymising may have given them all one.
    "person": KeyKind("are named after one patient"),
    "unit": KeyKind("are named after one case, slide or video", 2, True),
    **{f"folder{depth}": _FOLDER for depth in range(1, 5)},
    "part": KeyKind("are named as parts of one whole", 2, True),
    "series": KeyKind("are named alike but for a last number", 10, True),
    SEQUENCE: KeyKind("are named as frames or slices of one sequence", is_a_guess=True),
}
"""The ways to tell whom an image belongs to, from the surest. Each image goes by the first that gives groups."""


class Bond(NamedTuple):
    """Some images that belong together."""

    rows: Sequence[int]
    reason: str

    @property
    def is_of_an_owner(self) -> bool:
        """Whether they are one patient's, case's or group's, whatever they show."""
        return any(self.reason == kind.reason for kind in (FACTS[GIVEN], *OWNERS.values()))


def key_of_kind(kind: str, value: str) -> str:
    return f"{kind}:{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:12]}"


def bonds_by_keys(keys: Sequence[Sequence[str]], kinds: Collection[str] | None = None) -> list[Bond]:
    """The images that share a key which means something. `keys` has each image's, and `kinds` those to go by."""
    sharing: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, own in enumerate(keys):
        for key in own:
            sharing[key.partition(":")[0]][key].append(row)
    names = {row: key for key, rows in sharing[NAME].items() for row in rows}

    def bonds(name: str, kind: KeyKind) -> list[Bond]:
        groups = sharing[name].values() if kinds is None or name in kinds else ()
        shared = [rows for rows in groups if len({names.get(row, row) if kind.is_a_guess else row for row in rows}) > 1]
        covered = sum(map(len, shared if name == "series" else groups))
        if len(groups) < kind.least or (kind.is_a_guess and 2 * covered <= len(keys)):
            return []
        return [Bond(rows, kind.reason) for rows in shared]

    facts = [bond for name, kind in FACTS.items() for bond in bonds(name, kind)]
    is_all_given = len({row for rows in sharing[GIVEN].values() for row in rows}) == len(keys)
    ways = {name: bonds(name, kind) for name, kind in OWNERS.items() if not (is_all_given and kind.is_a_guess)}
    useful = [name for name, found in ways.items() if found]
    chosen = [name for name in useful if len(sharing[name]) > 1] or useful[: not is_all_given]
    owners = dict[int, str]()
    for name in chosen:  # A less sure way serves only for the images that the surer ones say nothing of.
        for bond in ways[name]:
            is_needed = any(row not in owners for row in bond.rows)
            if is_needed and not (OWNERS[name].is_a_guess and len(set(map(owners.get, bond.rows)) - {None}) > 1):
                facts.append(bond)
        owners = {row: key for key, rows in sharing[name].items() for row in rows} | owners
    return facts
