"""Telling a stray file, such as a legend among the masks, from one whose partner has been lost."""

import re
from collections.abc import Iterable

from cloudseg.data.labels.pairs import Pairs


def _form(name: str) -> str:
    return re.sub(r"\d+", "0", name.rpartition("/")[2].rpartition(".")[0].casefold())


def _unlike(paired: Iterable[str], unpaired: Iterable[str]) -> set[str]:
    """The few unpaired names of another form, if the paired ones are numbered in a few forms."""
    forms = list(map(_form, paired))
    usual = set(forms)
    odd = {name for name in unpaired if _form(name) not in usual}
    are_numbered = all("0" in form for form in usual) and len(usual) <= max(1, len(forms) / 4)
    return odd if forms and are_numbered and len(odd) <= max(2, len(forms) / 10) else set()


def stray_labels(pairs: Pairs) -> set[str]:
    """The orphans that are no labels at all."""
    paired = (file.path.name for files in pairs.files.values() for file in files)
    return _unlike(paired, (each.image or "" for each in pairs.orphans))


def stray_images(pairs: Pairs) -> set[str]:
    return _unlike(pairs.files, pairs.images.keys() - pairs.files.keys())
