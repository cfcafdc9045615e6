"""The ids that a data set's own COCO file gives to some images. Predictions are matched to labels by those."""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from cloudseg.data.files.split_names import split_of_folders, split_of_name
from cloudseg.runs.outputs import not_ours
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.names import folded

_LEVELS = 3
"""COCO files are looked for in an image's own folder, in the two above it, and in their `annotations`."""


def listed_images(images: dict[str, Path], sample: Path | None, own: Path) -> dict[str, dict[str, Any]]:
    """Each image's `id` and `file_name` in `sample`, or else in the nearby file that lists most, other than `own`."""
    if sample:
        found = _listed_in(sample, images)
        if missing := [name for name in images if name not in found]:
            raise CloudsegError(
                f"{sample} is no COCO file that lists {some(missing, 3)}. Give the file for these images."
            )
        return found
    folders = dict.fromkeys(each.absolute().parent for each in images.values())
    near = dict.fromkeys(place for folder in folders for place in [folder, *folder.parents][:_LEVELS])
    files = [
        file
        for place in near
        for pattern in ("*.json", "[aA]nnotations/*.json")
        for file in sorted(place.glob(pattern))
    ]
    files = [
        file for file in dict.fromkeys(files) if file.is_file() and _is_coco(file) and file.resolve() != own.resolve()
    ]
    way = {split_of_name(part) for folder in folders for part in folder.parts[-_LEVELS:]}

    def of_its_split(file: Path) -> bool:  # The splits of a data set may use the same names for other images.
        return split_of_folders(file.parts[-2:]) in (*way, None) or way == {None}

    return max((_listed_in(file, images) for file in not_ours(filter(of_its_split, files))), key=len, default={})


def _is_coco(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return bool(re.search(rb'"(images|annotations|categories|licenses)"\s*:\s*\[', opened.read(1 << 16)))
    return False


def _listed_in(file: Path, images: dict[str, Path]) -> dict[str, dict[str, Any]]:
    """An image is listed if its path ends in a `file_name`, or else if it alone has that file's own name."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        by_name = defaultdict(list)
        for each in json.loads(file.read_bytes())["images"]:
            parts = tuple(folded(each["file_name"]).replace("\\", "/").split("/"))
            by_name[parts[-1]].append((parts, {"id": each["id"], "file_name": each["file_name"]}))
        found, uses = {}, Counter(path.name for path in images.values())
        for name, path in images.items():
            namesakes = by_name[folded(path.name)]
            matches = [
                entry for parts, entry in namesakes if tuple(map(folded, path.absolute().parts[-len(parts) :])) == parts
            ]
            matches = matches or [entry for _, entry in namesakes]
            if len(matches) == 1 and (uses[path.name] == 1 or len(namesakes) > 1):
                found[name] = matches[0]
        return found
    return {}
