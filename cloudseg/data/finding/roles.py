"""Words that hint at a file's role. The pixels decide first: these only settle what the pixels leave open."""

import re
from collections.abc import Iterable

from cloudseg.data.files.split_names import split_of_name, split_of_word, words_of

LABEL = re.compile(
    r"(train|val|test)?(masks?|labels?|lab|gts?|truths?|groundtruths?|ann|anns|annos?|annot|annotations?|annotated"
    r"|segs?|segmentations?|segmented|manual|targets?|trimaps?|mattes?)"
)
IMAGE = re.compile(r"(train|val|test)?(images?|imgs?|jpegimages|photos?|pictures?|originals?|raw|inputs?|rgb|frames?)")
OUTPUT = re.compile(
    r"preds?|predict(ed|ions?)|outputs?|out|results?|overlays?|vis|viz|visuali[sz]\w+|previews?|thumb\w*"
)
READER = re.compile(r"readers?|raters?|experts?|annotators?|observers?|manual|ho|st|nd|rd")


def says(pattern: re.Pattern[str], words: Iterable[str]) -> bool:
    return any(map(pattern.fullmatch, words))


def is_role_word(word: str) -> bool:
    return bool(LABEL.fullmatch(word) or IMAGE.fullmatch(word) or split_of_word(word))


def names_a_role(name: str) -> bool:
    return any(map(is_role_word, words_of(name))) or says(OUTPUT, words_of(name)) or bool(split_of_name(name))


def is_named_as_a_label(folders: Iterable[str], stem: str) -> bool | None:
    """What a file's name, or else its innermost folder that says anything, calls it. None if nothing is said."""
    if says(LABEL, words_of(stem)):
        return True
    for folder in reversed(list(folders)):
        if says(LABEL, words_of(folder)) or says(IMAGE, words_of(folder)):
            return says(LABEL, words_of(folder))
    return None
