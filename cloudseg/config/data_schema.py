"""The `data` section of the schema."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cloudseg.config.keys import Form, Section, key
from cloudseg.config.mask_values import ignored_from, values_from
from cloudseg.config.target import Target
from cloudseg.config.value_forms import bands_from, folders_from, has_a_group, names_from, window_from
from cloudseg.geometry.resize import Size, parse_size, parse_tier
from cloudseg.geometry.rle import Dialect
from cloudseg.geometry.spacing import METRES, lengths_from, unit_named, voxel_from
from cloudseg.system.errors import CloudsegError
from cloudseg.tasks import TASKS

LABEL_FORMATS = ("rle", "masks", "coco", "yolo", "labelme", "via", "cvat", "geojson", "imagescope")
ALL_SPLITS = "*"
OWN_SPLIT = "auto"
"""The value of `data.validation` which holds out the data's own validation split, if that can be trusted."""
NO_TEST = "none"
"""The value of `data.test` which says that no image is to be held back."""


def _is_a_column_with_a_unit(text: str) -> bool:
    column, _, unit = text.rpartition(":")
    return bool(column) and unit_named(unit) in METRES


@dataclass
class DataConfig(Section):
    """Where the data is, and how to read it.

    The hash covers what these keys read, and not how they are spelt. File names are taken below `data.root`, or else
    from the working folder.
    """

    name: str = key("generic", hashed=False)
    """The start of a run folder's name. For `generic` and `volumes`, the data's folder is used."""
    root: str | None = key(None, path=True)
    """The folder, which may be read-only; or a `.npz` file. Without it, a preset's files are searched for."""
    search: list[str] = key(list, hashed=False)
    """Where to look when there is no `data.root`, before [Kaggle's
    input](images-and-labels.md#where-files-are-looked-for)."""
    kaggle: str | None = key(None, hashed=False)
    """The competition's name on Kaggle."""
    headers: list[Any] = key(list, hashed=False)
    """The table headers that choose this preset."""
    places: dict[str, list[str]] = key(dict, hashed=False)
    """A preset's own names for its files, which may be patterns."""
    note: str | None = key(None, hashed=False)
    """A line that a preset prints."""
    source: str | None = key(None, hashed=False)
    """The import path of [your own reader](extending.md#a-data-source)."""
    format: str = key("auto", hashed=False, choices=("auto", *LABEL_FORMATS))
    """The labels' format: `rle`, `masks`, or [one of annotation files](polygons.md#reading)."""
    labels: str | None = key(None, path=True)
    """The RLE table or the annotation files. By default, [a usual
    name](images-and-labels.md#where-files-are-looked-for)."""
    images: str | None = key(None, path=True)
    """The training images: a folder, [a pattern](images-and-labels.md#layouts), a list file, or a `.npy` or `.npz`
    file."""
    masks: str | None = key(None, path=True)
    """Their mask files, in the same forms."""
    empty_images: str | None = key(None, path=True)
    """Images that have no label file, and show none of the classes."""
    test_images: str | None = key(None, path=True)
    """The test images, in the same forms."""
    sample: str | None = key(None, path=True)
    """The sample submission. By default, a usual name."""
    folds_file: str | None = key(None, path=True)
    """Your own folds: a table with the columns `image` and `fold` (whole numbers)."""
    extra: Any = key(None, path=True)
    """One folder or a list of them, with [labelled images that are never held
    out](ensembles-and-pseudo-labels.md#extra-data)."""
    pseudo: str | None = key(None, path=True)
    """A run whose test predictions [become labels](ensembles-and-pseudo-labels.md#pseudo-labels)."""
    pseudo_labels: str = key("soft", choices=("soft", "confident"))
    """`soft` probabilities for every test image, or masks for the `confident` ones."""
    pseudo_keep: float = key(0.5, least=0.001, most=1)
    """The share of the test images that `confident` keeps."""
    validation: str | None = key(OWN_SPLIT, hashed=False)
    """A labelled [split](images-and-labels.md#splits), such as `val`, that is held out in place of folds. `auto` is the
    data's own, and `null` is none."""
    test: str | None = key(None, hashed=False)
    """A labelled split that is never trained on, and is scored once at the end."""
    pattern: str | None = key(None, hashed=False)
    """Use only the images whose path ends like this, such as `images/*`."""
    image_array: str | None = key(None, hashed=False, form=Form.TEXT)
    """The image's name in [a file of several arrays](images-and-labels.md#files-of-arrays)."""
    mask_array: str | None = key(None, hashed=False, form=Form.TEXT)
    """The mask's name there."""
    id_column: str | None = key(None, hashed=False, form=Form.TEXT)
    """The table's column of images. If it is also `class_column`, cells read `<image>_<class>`."""
    class_column: str | None = key(None, hashed=False, form=Form.TEXT)
    """The table's column of classes."""
    rle_column: str | None = key(None, hashed=False, form=Form.TEXT)
    """The table's column of runs."""
    group_column: str | None = key(None, hashed=False, form=Form.TEXT)
    """[A column of a table](leaks.md). Images that share a value share a fold."""
    group_pattern: str | None = key(None, hashed=False, form=Form.PATTERN)
    """A regular expression for an id without its extension. Images whose first bracket matches the same text share a
    fold. Carvana's groups by car."""
    groups: str = key("auto", hashed=False, choices=("none", "auto", "within"))
    """[Find related images](leaks.md), and keep them in one fold. `none` leaves only the groups that you set, and
    `within` compares other data sets by their pictures alone."""
    classes: list[str] | None = key(None, hashed=False)
    """The classes and their order; for index masks, the names of 1, 2, 3 and so on. By default, they come from the
    data."""
    class_from: str = key("labels", hashed=False, choices=("labels", "folder"))
    """`folder` takes the class from each image's folder."""
    rename: Any = key(None, hashed=False)
    """New names for [the classes of shapes](polygons.md#reading)."""
    fill_boxes: bool = key(False, hashed=False)
    """Whether [an object that has only a box](polygons.md#reading) becomes a mask, and not ignored pixels."""
    line_width: int = key(10, hashed=False, least=1, most=1000)
    """The width in pixels of [shapes that are lines](polygons.md#reading)."""
    order: str = key("auto", hashed=False, choices=("auto", "columns", "rows"))
    """RLE goes along `columns` or `rows`, in labels and in what is written."""
    rle_form: str = key("pairs", hashed=False, choices=("pairs", "json", "coco"))
    """What a cell holds: one mask's `start length` pairs, a `json` list of them for each object, or each object's
    confidence and `coco` RLE."""
    rle_base: int = key(1, hashed=False, least=0, most=1)
    """The number of the first pixel in RLE."""
    rle_relative: bool = key(False, hashed=False)
    """Whether a run starts from the end of the last."""
    rle_empty: str = key("", hashed=False)
    """How an empty mask is written."""
    columns: list[str] | None = key(None, hashed=False)
    """The columns of a table without a header."""
    submission_columns: list[str] | None = key(None, hashed=False)
    """A submission's id, class (if any) and runs, where there is no sample."""
    submission_zip: bool = key(False, hashed=False)
    """A run of volumes writes `submission.zip`, with a label volume for each test case, in place of the table."""
    id_pattern: str | None = key(None, hashed=False, form=Form.PATTERN)
    """A regular expression for an image's path. Its groups, joined by `_`, are the image's id."""
    label_size: str | None = key(None, hashed=False)
    """The size that the table or the masks were made for. By default, each image's own."""
    unlisted: str = key("auto", hashed=False, choices=("auto", "empty", "skip"))
    """[An image with no label](images-and-labels.md#images-without-labels) is `empty`, or is left out (`skip`)."""
    skip_bad: bool = key(False, hashed=False)
    """Leave out missing and unreadable images, and record which."""
    known_bad: list[str] = key(list, hashed=False)
    """Images that are left out if they are missing or unreadable, as Airbus's `6384c3e78.jpg` is. A name may end in
    `*`."""
    trust_long_cells: bool = key(False, hashed=False)
    """Accept cells of exactly 32,767 characters, where Excel would have cut them."""
    demo_images: int = key(0, hashed=False, least=0)
    """How many images `data=demo` draws."""
    demo_size: str | None = key(None, hashed=False)
    """Their size."""
    values: Any = key(None, hashed=False)
    """[The class of each value](images-and-labels.md#datavalues-and-dataignore) in the masks. By default, it is told
    from the masks."""
    ignore: Any = key(None, hashed=False)
    """Values in the masks whose pixels count in no loss or score."""
    bands: list[int] | None = None
    """[The bands that are read](images-and-labels.md#images), counted from 0. By default, all."""
    window: Any = None
    """The range of values that becomes 0 to 255. By default, it is measured."""
    orientation: str = key("auto", hashed=False, choices=("auto", "stored", "upright"))
    """Whether photos are read `upright` by their EXIF tag, or as `stored`."""
    spacing: str | None = key(None, hashed=False)
    """[The pixel spacing](images-and-labels.md#sizes-scales-and-pixel-spacing): `5nm` for all images, or a table's
    column and its unit, as `pixel_size:um`."""
    frames: int = key(1, least=1, most=128)
    """The frames in a stack."""
    frame_target: str = key("centre", choices=("centre", "last"))
    """The frame whose mask is the target: `centre` or `last`."""
    volumes: bool | None = key(None, hashed=False)
    """`true` [joins slices into volumes](volumes.md#formats-and-layouts), and `false` never reads any."""
    voxel_size: str | None = key(None, hashed=False)
    """The spacing of volumes whose files give none, as `3x1.5x1.5mm`."""
    label_grid: str = key("auto", hashed=False, choices=("auto", "voxels"))
    """`voxels` lays a label volume on an image of its shape, whatever their headers say."""
    band_files: list[str] | None = key(None, hashed=False)
    """The bands of [an image that is a folder of `.npy` files](images-and-labels.md#folders-of-arrays)."""
    band_frame: int | None = key(None, hashed=False, least=0)
    """The frame that is taken from each of those files."""
    mask_file: str = key("mask", hashed=False)
    """The name of the mask in such a folder."""
    valid_file: str | None = key(None, hashed=False)
    """In such a folder, the mask of the area that counts."""
    scenes: bool | None = key(None, hashed=False)
    """Whether images are [read by window](scenes.md). By default, huge ones are."""
    regions: bool | None = key(None, hashed=False)
    """Whether [regions](scenes.md#folds-by-region) are held out in place of whole images."""
    block: int | None = key(None, hashed=False, least=16, most=8192)
    """The side of a scene's blocks. By default, it suits the data."""
    margin: int | None = key(None, least=0, most=8192)
    """The gap around held-out blocks. By default, an eighth of a block."""
    skip_blank: bool = True
    """Whether a scene's blank tiles are skipped."""
    submission_size: str = key("native", after_training=True)
    """The size of scores and submissions."""
    task: str = key("multilabel", derived=True, choices=TASKS)
    objects: bool = key(False, derived=True)
    """Whether the labels' single objects are kept, and not just their union."""
    legend: dict[str, str] = key(dict, derived=True)
    """For added data, what mask values mean in the data set that it is added to."""
    split: str | None = key(None, derived=True)
    """The split to read in place of the training images, or `ALL_SPLITS`."""
    is_recorded: bool = key(False, derived=True)
    """Whether a run's record says how the images are read, so that nothing is chosen from the files."""
    typed: list[str] = field(default_factory=list, compare=False, metadata={"derived": True})
    """The keys of this group that the user typed, as opposed to those that a preset set."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("group_pattern", "id_pattern"):
            if not has_a_group(pattern := getattr(self, name) or "()"):
                part = name.removesuffix("_pattern")
                raise CloudsegError(
                    f"data.{name} must be a regular expression with the {part} in brackets; got {pattern}."
                )
        if len(self.submission_columns or "..") not in (2, 3):
            raise CloudsegError("data.submission_columns names the id, the class if there is one, and then the runs.")
        self.objects = self.target.keeps_objects
        self.values = None if self.values is None else values_from(self.values)
        self.ignore = None if self.ignore is None else ignored_from(self.ignore)
        self.window = self.window if self.window is None or str(self.window) == "each" else window_from(self.window)
        self.rename = None if self.rename is None else names_from(self.rename)
        self.extra = folders_from(self.extra) if self.extra else None
        if self.bands is not None:
            self.bands = bands_from(self.bands)
        if (text := self.spacing) and not (_is_a_column_with_a_unit(text) or lengths_from(text, 2) or voxel_from(text)):
            raise CloudsegError(
                "data.spacing is a pixel's size, as 5nm or 0.5x0.25um, or a table's column and its unit, as "
                f"pixel_size:um; got {text}. The units are {', '.join(METRES)}."
            )
        if self.voxel_size and not voxel_from(self.voxel_size):
            raise CloudsegError(
                "data.voxel_size is the distance between slices, between rows and between columns, with a unit, as "
                f"3x1.5x1.5mm; got {self.voxel_size}."
            )
        if self.test and self.test == self.validation:
            raise CloudsegError(f"data.validation and data.test both name {self.test}. Remove one of them.")
        if self.rle_form == "coco" and self.order == "rows":
            raise CloudsegError("COCO's runs go down columns, so data.rle_form=coco cannot have data.order=rows.")
        if self.regions and self.scenes is False:
            raise CloudsegError("data.regions=true reads the images as scenes. Remove data.scenes=false.")

    @property
    def target(self) -> Target:
        """What the task and the metric ask of the labels. It has no classes yet."""
        return Target.of(self.task, by_objects=self.objects)

    @property
    def named_validation(self) -> str | None:
        """The split that the user or a preset has named for validation."""
        return None if self.validation == OWN_SPLIT else self.validation

    @property
    def title(self) -> str:
        """What runs and the leaderboard call the data set: its competition, or else its folder."""
        place = self.root or self.images
        if self.name not in ("generic", "volumes") or not place:
            return self.name
        path = Path(os.path.abspath(place))  # noqa: PTH100 - A link keeps the name that the user gave it.
        return (
            path.stem if path.suffix.lower() in (".npz", ".npy", ".h5", ".hdf5", ".mat") else path.name
        ) or self.name

    def without_added(self) -> "DataConfig":
        """The settings that say how this data set's own files are read."""
        return replace(self, extra=None, pseudo=None, pseudo_labels="soft", pseudo_keep=0.5)

    def typed_spacing(self, axes: int) -> tuple[float, ...] | None:
        """The metres along each axis, if they were typed once for the whole set."""
        return lengths_from((self.voxel_size if axes == 3 else None) or self.spacing or "", axes)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.rle_base, self.rle_relative, self.rle_empty)

    def order_or(self, labels_order: str) -> str:
        """The pixel order of the tables that are written: `order` if that is set, and else that of the labels."""
        if self.rle_form == "coco":
            return "columns"
        return labels_order if self.order == "auto" else self.order

    @property
    def mask_size(self) -> Size | None:
        """`label_size`, parsed."""
        return parse_size(self.label_size, "data.label_size") if self.label_size else None

    @property
    def scoring_size(self) -> Size | None:
        return parse_tier(self.submission_size, "data.submission_size")
