"""The ImageProfile: what a model's training images were like, so that it can say when a new one is far from them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import unpack
from cloudseg.data.formats.reading import Measured, Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.data.images.base import BadImage
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size, Tier, show_size, side_of
from cloudseg.geometry.spacing import Spacing, show_length
from cloudseg.system.errors import counted, warn
from cloudseg.system.sampling import spread

SPACING_RANGE = 16
"""A spacing that is further than this from the training images' is taken for another unit, and is not followed."""
_SHAPE_FACTOR = 2
_SAMPLED_SIDE = 128
_SPREADS = {False: (1 / 30, 8), True: (1 / 100, 100)}
"""The least size and the most spread of an image's values, against the window's, by whether that was typed."""


ANY_VALUES = "--any-values takes it as it is (any_values=True in Python, and predict.any_values=true in training)."


class Oddity(NamedTuple):
    """One way in which an image is far from the training images."""

    kind: str
    text: str
    """A sentence that follows the image's name."""
    is_refused: bool = False
    """Whether its masks would be wrong, so that it is predicted only on request."""


@dataclass(frozen=True)
class ImageProfile:
    """A field is empty where a run or a pack did not record it."""

    kinds: tuple[PixelFormat, ...] = ()
    sizes: tuple[Size, ...] = ()
    """The lowest, highest, narrowest, widest, flattest and steepest of the images' sizes."""
    typed_window: bool = False
    """Whether the user chose the window, which then says less about the images' own range."""
    spacing: Spacing | None = None
    """The images' median spacing."""
    voxel: tuple[float, ...] | None = None
    """The volumes' median spacing, in millimetres."""
    is_oriented: bool = False
    """Whether the volumes' files had an order of axes other than the one that they were turned to."""
    usual_size: Size | None = None
    """The images' median height and width."""
    spacings: tuple[float, ...] = ()
    extents: tuple[float, ...] = ()
    """The least and the most metres along a pixel's side, and along an image's."""
    is_one_scale: bool | None = None
    """Whether objects keep their size in larger images. It is None if the images' sizes do not tell."""

    @staticmethod
    def of(catalog: Catalog, data: DataConfig) -> "ImageProfile":
        every = [entry.case_size[-2:] for entry in catalog.entries]
        sizes = sorted(set(every))
        measures = np.array([(height, width, height / width) for height, width in sizes])
        extremes = sorted({*measures.argmin(axis=0), *measures.argmax(axis=0)})
        spacings = sorted(entry.spacing for entry in catalog.entries if entry.spacing)
        profile = ImageProfile(
            tuple(catalog.pixel_formats),
            tuple(sizes[index] for index in extremes),
            bool(data.window),
            spacings[len(spacings) // 2] if spacings else None,
            usual_size=tuple(np.median(every, axis=0).astype(int).tolist()),
            spacings=_ends([side_of(each) for each in spacings]),
            extents=_ends(
                [side_of(each.spacing) * side_of(each.size[-2:]) for each in catalog.entries if each.spacing]
            ),
        )
        return catalog.kind.completed_profile(profile, catalog)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "ImageProfile":
        kinds = tuple(PixelFormat(*each) for each in values.get("kinds", ()))
        spacing = values.get("spacing") and tuple(values["spacing"])
        sizes, voxel = tuple(map(tuple, values.get("sizes", ()))), values.get("voxel") and tuple(values["voxel"])
        flags = {name: values.get(name, False) for name in ("typed_window", "is_oriented")}
        flags |= {name: tuple(values.get(name, ())) for name in ("spacings", "extents")}
        usual = values.get("usual_size") and tuple(values["usual_size"])
        return ImageProfile(
            kinds,
            sizes,
            spacing=spacing,
            voxel=voxel,
            usual_size=usual,
            is_one_scale=values.get("is_one_scale"),
            **flags,
        )

    def odd_spacing(self, spacing: Spacing | None, tier: Tier) -> list[Oddity]:
        if spacing or not (tier.spacing and self.spacing):
            return []
        usual = show_length(self.spacing[1])
        return [Oddity("spacing", f"has no known pixel spacing, so it is taken as the training images' usual {usual}.")]

    def odd_shape(self, size: Size, tier: Tier) -> list[Oddity]:
        """At a fixed tier, another shape means that things reach the model squashed."""
        shapes = [height / width for height, width in self.sizes]
        if (
            not (tier.size and shapes)
            or min(shapes) / _SHAPE_FACTOR < size[0] / size[1] < max(shapes) * _SHAPE_FACTOR
            or size == tier.size
        ):
            return []
        usual = show_size(self.usual_size or self.sizes[0])
        return [
            Oddity(
                "shape",
                f"is {show_size(size)}, and the training images were like {usual}. Are its height and width swapped?",
            )
        ]

    def odd_values(self, kind: PixelFormat, measured: Measured, reading: Reading) -> list[Oddity]:
        sample = measured.sample(max(1, max(measured.values.shape[:2]) // _SAMPLED_SIDE))
        drops_pages = kind.pages > 1 and not (reading.bands or reading.band_files)
        found = {
            "depth": self._odd_depth(kind, reading),
            "bands": self._odd_bands(kind, sample, reading),
            "range": self._odd_range(sample, reading),
            "pages": f"has {kind.pages} pages, and the model would take only the first." if drops_pages else None,
        }
        refused = {"range", "pages", *(["depth"] if kind.dtype == "uint8" and not reading.own_window else [])}
        return [Oddity(name, text, name in refused) for name, text in found.items() if text]

    def _odd_depth(self, kind: PixelFormat, reading: Reading) -> str | None:
        """8-bit images are read as they are and others are scaled, so only a step across that line counts."""
        trained = sorted({each.dtype for each in self.kinds})
        if (
            not trained
            or reading.windows_8_bits
            or any((each == "uint8") == (kind.dtype == "uint8") for each in trained)
        ):
            return None
        how = "taken as they are, without the window" if kind.dtype == "uint8" else "scaled to 8 bits"
        return f"is {kind.dtype}, and the model was trained on {' or '.join(trained)}, so its values would be {how}."

    def _odd_bands(self, kind: PixelFormat, sample: np.ndarray, reading: Reading) -> str | None:
        trained = sorted({each.bands for each in self.kinds})
        is_grey = kind.bands == 3 and bool((sample == sample[:, :1]).all())
        if not trained or kind.bands in trained or (is_grey and 1 in trained):
            return None
        if reading.bands and reading.bands[-1] >= max(trained):  # It takes alpha or pages, which are not counted.
            return None
        name = "is grey" if kind.bands == 1 else f"has {counted(kind.bands, 'band')}"
        return f"{name}, and the model was trained on images with {counted(trained[-1], 'band')}."

    def _odd_range(self, sample: np.ndarray, reading: Reading) -> str | None:
        values = np.ma.compressed(sample)
        if reading.own_window or not len(values) or values.min() == values.max():
            return None
        if values.dtype == np.uint8 and not reading.windows_8_bits:
            return "holds only 0 and 1, and the model takes the range 0 to 255." if values.max() == 1 else None
        windows = reading.window or [(0, 65535)]
        narrowest, widest = _SPREADS[self.typed_window]
        is_tiny = np.abs(values.astype(float)).max() < narrowest * np.abs(windows).max()
        for number, (least, most) in enumerate(windows):
            band = np.ma.compressed(sample[:, number % sample.shape[1]]) if len(windows) > 1 else values
            low, high = np.percentile(band.astype(float), [1, 99]) if len(band) else (least, most)
            is_apart = (low > most or high < least) and not self.typed_window
            if is_tiny or is_apart or high - low > widest * (most - least):
                which = f" in band {number}" if len(windows) > 1 else ""
                return (
                    f"has values from {low:.4g} to {high:.4g}{which}, and the model was trained on the range "
                    f"{least:.6g} to {most:.6g}. Give it in the same unit."
                )
        return None


def _ends(values: list[float]) -> tuple[float, ...]:
    return (min(values), max(values)) if values else ()


def is_one_scale(sides: np.ndarray, widths: np.ndarray) -> bool | None:
    """Whether objects are as wide in larger images, as in crops of one scene. In photos they grow with the image.

    Args:
        sides: each image's `side_of`.
        widths: (images, classes), with NaN where an image lacks a class.
    """
    image, label = np.nonzero(~np.isnan(widths))
    lengths = np.log(sides)[image]
    if len(set(image.tolist())) < 4 or lengths.std() < 0.2:
        return None
    logs = np.log(widths[image, label])
    against_the_class = logs - (np.bincount(label, logs) / np.maximum(np.bincount(label), 1))[label]
    (slope, _), covariance = np.polyfit(lengths, against_the_class, 1, cov=True)
    return bool(slope < 0.5) if abs(slope - 0.5) > np.sqrt(covariance[0, 0]) else None


def has_one_scale(catalog: Catalog) -> bool | None:
    """The mean length of a mask's runs stands for its objects' width."""
    entries = spread([entry for entry in catalog.entries if entry.rles], 200)
    widths = np.full((len(entries), len(catalog.classes)), np.nan)
    for row, entry in zip(widths, entries if len({each.size for each in entries}) > 1 else ()):
        for label in entry.rles.keys() & set(catalog.target.foreground):
            edges = unpack(entry.rles[label])
            row[label] = 2 * rle.area(edges) / len(edges) * side_of(entry.size) / side_of(entry.label_size)
    return is_one_scale(np.array([side_of(entry.size) for entry in entries]), widths)


class Oddities:
    """Refuses the images whose masks would be wrong, and warns of each other kind of oddity once."""

    def __init__(self, any_values: bool = False) -> None:
        self.any_values = any_values
        self.told = set[str]()

    def refuse(self, name: object, oddities: list[Oddity], file: Path | None = None) -> None:
        if not self.any_values and (text := next((each.text for each in oddities if each.is_refused), None)):
            raise BadImage(f"{name} {text} {ANY_VALUES}", file=file)

    def tell(self, name: object, oddities: list[Oddity], file: Path | None = None) -> None:
        self.refuse(name, oddities, file)
        for kind, text, _ in oddities:
            if kind not in self.told:
                self.told.add(kind)
                warn(f"{name} {text} Its masks may be poor, as may those of others like it.")

    def tell_of_scale(self, name: object, size: Size, shows: str) -> None:
        if shows not in self.told:
            self.told.add(shows)
            warn(
                f"{name} is {show_size(size)}, unlike the training images, and is taken to show {shows}. "
                "--slide and --no-slide (or slide=) overrule that."
            )
