"""nnU-Net's regions: classes that share the values of one label file."""

from dataclasses import replace

from cloudseg.data.cases.packed import united
from cloudseg.data.files.nnunet import Description
from cloudseg.data.labels.base import ImageLabels, Labels
from cloudseg.system.errors import some


def legend_of_values(described: Description) -> dict[str, str]:
    """A legend in which each value of a region is a class of its own. `as_regions` then joins those."""
    values = {str(value): str(value) for own in described.regions.values() for value in own}
    return {str(value): name for value, name in described.names.items()} | values


def as_regions(labels: Labels, described: Description) -> Labels:
    """The labels with a class for each region. Those overlap, so they have no legend, only values to write."""
    parts = [[at for at, name in enumerate(labels.classes) if int(name) in own] for own in described.regions.values()]

    def joined(image: ImageLabels) -> ImageLabels:
        masks = {label: [image.masks[at] for at in own if at in image.masks] for label, own in enumerate(parts)}
        blocks = image.blocks and list(map(joined, image.blocks))
        return replace(
            image, masks={label: united(own) for label, own in masks.items() if own}, objects={}, blocks=blocks
        )

    held = "; ".join(f"{name} = {some(own, 20)}" for name, own in described.regions.items())
    return replace(
        labels,
        classes=list(described.regions),
        images={name: joined(each) for name, each in labels.images.items()},
        legend={},
        palette={},
        categories={str(value): name for value, name in described.names.items() if name in described.regions},
        notes=[*labels.notes, f"The classes are regions of those values: {held}."],
    )
