"""The `data` settings that only some formats follow."""

from cloudseg.config.limits import Limit
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import LabelFormat

_NEEDED = {
    **dict.fromkeys(("values", "ignore"), "mask files"),
    **dict.fromkeys(("bands", "window", "spacing"), "image files"),
    **dict.fromkeys(("class_from", "empty_images"), "mask files and annotation files"),
}
"""The result would be wrong without these, so they are refused where they are not followed."""


def limits_of_formats(labels: LabelFormat, images: ImageSet) -> list[Limit]:
    return [
        Limit(f"data.{key}", f"is for {files}, and {labels.place} is not read from those", "Remove it")
        for key, files in _NEEDED.items()
        if key not in (*labels.settings, *images.settings)
    ]
