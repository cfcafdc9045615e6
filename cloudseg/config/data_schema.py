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
    """Where the data is and how to read it. The hash covers what was read, so few of these are in it."""

    name: str = key("generic", hashed=False)
    root: str | None = key(None, path=True)
    search: list[str] = key(list, hashed=False)
    kaggle: str | None = key(None, hashed=False)
    headers: list[Any] = key(list, hashed=False)
    places: dict[str, list[str]] = key(dict, hashed=False)
    note: str | None = key(None, hashed=False)
    source: str | None = key(None, hashed=False)
    format: str = key("auto", hashed=False, choices=("auto", *LABEL_FORMATS))
    labels: str | None = key(None, path=True)
    images: str | None = key(None, path=True)
    masks: str | None = key(None, path=True)
    empty_images: str | None = key(None, path=True)
    test_images: str | None = key(None, path=True)
    sample: str | None = key(None, path=True)
    folds_file: str | None = key(None, path=True)
    extra: Any = key(None, path=True)
    pseudo: str | None = key(None, path=True)
    pseudo_labels: str = key("soft", choices=("soft", "confident"))
    pseudo_keep: float = key(0.5, least=0.001, most=1)
    validation: str | None = key(OWN_SPLIT, hashed=False)
    test: str | None = key(None, hashed=False)
    pattern: str | None = key(None, hashed=False)
    image_array: str | None = key(None, hashed=False, form=Form.TEXT)
    mask_array: str | None = key(None, hashed=False, form=Form.TEXT)
    id_column: str | None = key(None, hashed=False, form=Form.TEXT)
    class_column: str | None = key(None, hashed=False, form=Form.TEXT)
    rle_column: str | None = key(None, hashed=False, form=Form.TEXT)
    group_column: str | None = key(None, hashed=False, form=Form.TEXT)
    group_pattern: str | None = key(None, hashed=False, form=Form.PATTERN)
    groups: str = key("auto", hashed=False, choices=("none", "auto", "within"))
    classes: list[str] | None = key(None, hashed=False)
    class_from: str = key("labels", hashed=False, choices=("labels", "folder"))
    rename: Any = key(None, hashed=False)
    fill_boxes: bool = key(False, hashed=False)
    line_width: int = key(10, hashed=False, least=1, most=1000)
    order: str = key("auto", hashed=False, choices=("auto", "columns", "rows"))
    rle_form: str = key("pairs", hashed=False, choices=("pairs", "json", "coco"))
    rle_base: int = key(1, hashed=False, least=0, most=1)
    rle_relative: bool = key(False, hashed=False)
    rle_empty: str = key("", hashed=False)
    columns: list[str] | None = key(None, hashed=False)
    submission_columns: list[str] | None = key(None, hashed=False)
    submission_zip: bool = key(False, hashed=False)
    id_pattern: str | None = key(None, hashed=False, form=Form.PATTERN)
    label_size: str | None = key(None, hashed=False)
    unlisted: str = key("auto", hashed=False, choices=("auto", "empty", "skip"))
    skip_bad: bool = key(False, hashed=False)
    known_bad: list[str] = key(list, hashed=False)
    trust_long_cells: bool = key(False, hashed=False)
    demo_images: int = key(0, hashed=False, least=0)
    demo_size: str | None = key(None, hashed=False)
    values: Any = key(None, hashed=False)
    ignore: Any = key(None, hashed=False)
    bands: list[int] | None = None
    window: Any = None
    orientation: str = key("auto", hashed=False, choices=("auto", "stored", "upright"))
    spacing: str | None = key(None, hashed=False)
    frames: int = key(1, least=1, most=128)
    frame_target: str = key("centre", choices=("centre", "last"))
    volumes: bool | None = key(None, hashed=False)
    voxel_size: str | None = key(None, hashed=False)
    label_grid: str = key("auto", hashed=False, choices=("auto", "voxels"))
    band_files: list[str] | None = key(None, hashed=False)
    band_frame: int | None = key(None, hashed=False, least=0)
    mask_file: str = key("mask", hashed=False)
    valid_file: str | None = key(None, hashed=False)
    scenes: bool | None = key(None, hashed=False)
    regions: bool | None = key(None, hashed=False)
    block: int | None = key(None, hashed=False, least=16, most=8192)
    margin: int | None = key(None, least=0, most=8192)
    skip_blank: bool = True
    submission_size: str = key("native", after_training=True)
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
