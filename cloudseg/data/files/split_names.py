"""The words in paths, and which of them name a split: train, val or test, in their usual spellings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from cloudseg.system.names import folded, one_spelling, tidied

TRAIN, VAL, TEST = "train", "val", "test"
SPELLINGS = {VAL: ("val", "valid", "validation"), TEST: ("test", "testing")}
"""The commonest ones."""
DECATHLON_ENDINGS = {VAL: "Va", TEST: "Ts"}
"""What stands for the `Tr` of `imagesTr`."""

_WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_TAIL = (
    r"(?:sets?|data|dataset|annot|images?|imgs?|masks?|labels?|gt|crops?|patch(?:es)?|tiles?|frames?|split|lists?"
    r"|files|ids)?"
)
_SPELLINGS = re.compile(
    rf"(?:(?P<train>train(?:ing|val)?|trn)|(?P<val>val(?:id(?:ation|ate)?)?)|(?P<test>test(?:ing)?|holdout)){_TAIL}"
)
_SHORT = re.compile(r"[^\W_]+[-_](?:(?P<train>TR)|(?P<val>VD)|(?P<test>TE))\d?(?:[-_][A-Za-z]+)?")
"""As in `DUTS-TE`."""
_WHOLE_NAMES = {"dev": VAL, "eval": VAL, "imagestr": TRAIN, "labelstr": TRAIN, "imagests": TEST, "labelsts": TEST}
_WHOLE_NAMES |= {"imagesva": VAL, "labelsva": VAL}


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """A name's words in lower case, and its numbers without leading zeros. `TrainSet_07` has train, set and 7."""
    return tuple(word.lstrip("0") or "0" if word.isdigit() else word.casefold() for word in _WORD.findall(tidied(name)))


def split_of_word(word: str) -> str | None:
    found = _SPELLINGS.fullmatch(word)
    return found.lastgroup if found else None


@lru_cache(maxsize=4096)
def split_of_name(name: str) -> str | None:
    """The split that a folder's or a file's name speaks of. `train_val` is for training, and `train_test` is none."""
    found = set(filter(None, map(split_of_word, words_of(name))))
    if short := _SHORT.fullmatch(name):
        return short.lastgroup
    if found == {TRAIN, VAL}:
        return TRAIN
    return found.pop() if len(found) == 1 else _WHOLE_NAMES.get(folded(name))


def split_of_folders(folders: Sequence[str]) -> str | None:
    """The split of the innermost folder that has one."""
    return next(filter(None, map(split_of_name, reversed(folders))), None)


def splits_of_ids(ids: Sequence[str]) -> dict[str, str]:
    """The split of each image whose id shows one: by a folder, or by its own name if every name shows one.

    A folder such as `blood_test` counts only beside one that is for training.
    """
    folders = {name: name.split("/")[:-1] for name in ids}
    found = {name: split_of_folders(each) for name, each in folders.items()}
    if TRAIN not in found.values():
        found = {name: split_of_folders([*filter(_is_just_a_split, each)]) for name, each in folders.items()}
    if not any(found.values()) and all(split_of_name(name.rpartition("/")[2]) for name in ids):
        found = {name: split_of_name(name.rpartition("/")[2]) for name in ids}
        found = found if TRAIN in found.values() else {}
    return {name: split for name, split in found.items() if split}


@lru_cache(maxsize=4096)
def _is_just_a_split(folder: str) -> bool:
    return bool(split_of_word(re.sub(r"[\W\d_]", "", folded(folder))))


def class_folders(paths: Mapping[str, Path]) -> dict[str, str]:
    """For each image, its innermost folder that is no split and that not all the images have."""
    folders = {name: [each for each in path.parent.parts if not _is_just_a_split(each)] for name, path in paths.items()}
    names = one_spelling(part for own in folders.values() for part in own)
    folders = {name: [names[part] for part in own] for name, own in folders.items()}
    shared = shared_by_all(folders.values())
    return {
        name: next((part for part in reversed(own) if part not in shared), own[-1] if own else "")
        for name, own in folders.items()
    }


def shared_by_all(collections: Iterable[Iterable[str]]) -> set[str]:
    sets = [set(each) for each in collections]
    return set.intersection(*sets) if sets else set()


def without_splits(name: str) -> str:
    """An id, or the start of one, less the folders that only name a split."""
    *folders, last = name.split("/")
    kept = [each for each in folders if not (_is_just_a_split(each) or folded(each) in _WHOLE_NAMES)]
    return "/".join([*kept, last])
