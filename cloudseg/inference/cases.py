"""CaseFiles: finding the cases that are to be predicted, and choosing what writes their masks."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.image_arguments import find_images
from cloudseg.data.files.listing import with_ids
from cloudseg.data.files.nnunet import first_channels
from cloudseg.data.formats.reading import Reading
from cloudseg.geometry.resize import MAX_PIXELS
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.outputs.base import MaskWriter
from cloudseg.inference.outputs.formats import OBJECT_WRITERS
from cloudseg.inference.outputs.geotiff import GeoTiffWriter
from cloudseg.inference.outputs.png import PngMasks
from cloudseg.inference.outputs.subject import Subject, file_names
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.saved import SavedModel
from cloudseg.submission.rows import SubmissionRows
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError

_WRITERS: dict[str, type[MaskWriter]] = {"png": PngMasks, "geotiff": GeoTiffWriter, **OBJECT_WRITERS}
_PART = 512
"""The side of the window that stands for a large image in a quick check."""


class CaseFiles:
    """Those of images. Another kind may extend it."""

    noun = "image"
    formats: Sequence[str] = tuple(_WRITERS)
    """The values of `--format` beside rle, which every kind takes."""
    subject: type[Subject] = Subject
    coordinates = "yx"
    """What a table of measurements calls the axes."""
    length_unit: str | None = None
    """Its unit, unless that goes by the pixels' size."""
    usual_out = "submission.csv"
    lie_side_by_side = True
    """Whether a folder of cases shows that by the names of its own files."""
    beyond_a_program = ""
    """What reading them needs that the short program in an ONNX pack cannot do."""
    writes_test_masks = False
    """Whether a run without a sample submission writes mask files of its test cases, beside the table."""

    def find(
        self,
        places: Sequence[str],
        data: DataConfig,
        reading: Reading,
        leave_out: Sequence[Path] = (),
        for_table: bool = False,
    ) -> list[Subject]:
        """The cases that some files, folders and patterns name. `for_table` gives them the ids of their rows."""
        images = find_images(places, leave_out, reading.band_files)
        images = first_channels(images) if reading.channel_files else images
        images = with_ids(images, data.id_pattern) if for_table else images
        return self.subjects(list(images), list(images.values()))

    def subjects(self, ids: Sequence[str], given: Iterable[Any]) -> list[Subject]:
        return list(map(self.subject, ids, file_names(ids), given))

    def writer(
        self, out: Path, model: SavedModel, form: str | None, label_values: bool, large: Callable[[], Path | None]
    ) -> MaskWriter:
        """`form` is one of `formats`. `large` gives the first image whose masks would not fit in memory, if any."""
        writer = _WRITERS[form or "png"]
        if not writer.takes_bands and (image := large()):
            if form:
                raise CloudsegError(
                    f"{image} is over the limit of {MAX_PIXELS:,} pixels for --format {form}. "
                    "Use --format geotiff, geojson or rle."
                )
            say(f"{image} is too large for a PNG file, so the masks are written as tiled TIFF files.")
            writer = GeoTiffWriter
        return writer(out, model, label_values)

    def quick(self, images: list[Any], segmenter: Segmenter) -> list[Any]:
        """Of an image that would be predicted in bands, only the liveliest of a few windows along its diagonal."""
        intake = segmenter.intakes[0]

        def part(image: Any) -> Any:
            decoder = Decoder(image, intake.reading)
            with suppress(CloudsegError):  # An unreadable image is passed over later.
                if intake.in_bands(decoder, intake.ways(decoder)[0]):
                    scene = decoder.scene(intake.reading)
                    corners = (
                        np.linspace(0, np.maximum(np.subtract(scene.size, _PART), 0), 7).astype(int)[1:-1].tolist()
                    )
                    windows = (np.s_[top : top + _PART, left : left + _PART] for top, left in corners)
                    return scene.raster.read(max(windows, key=lambda each: scene.pixels(each).std()))
            return image

        return list(map(part, images))


def wanted_cases(counts: Sequence[int], rows: SubmissionRows, model: SavedModel) -> dict[int, range]:
    """The cases that a table needs, by their positions, each with those of its rows. `counts` says how many each has.

    A stack needs its neighbours, whether the sample names them or not. A case without rows is tried, to name its fault.
    """
    named, takes_all = set(rows.images), model.config.data.frames > 1
    spans = itertools.starmap(range, itertools.pairwise(itertools.accumulate(counts, initial=0)))
    return {at: span for at, span in enumerate(spans) if takes_all or not span or not named.isdisjoint(span)}
