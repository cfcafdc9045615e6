"""Reading the first images while torch is imported. That takes some seconds, and keeps only one core busy."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cloudseg.inference.decoder import Decoder
from cloudseg.inference.intake import Frame, Intake
from cloudseg.system.errors import CloudsegError, blaming_the_image
from cloudseg.system.threads import cores, importing, parallel_map

_MODULE = "segmentation_models_pytorch"
_MOST_BYTES = 100_000_000


def read_while_importing(intakes: Sequence[Intake], paths: Sequence[Path]) -> None:
    """Fill each intake's `ready`, until the import ends or the frames take too much memory."""
    if _MODULE in sys.modules or not paths:
        return

    def frames_of(path: Path) -> list[Frame]:
        image = Decoder(path, intakes[0].reading)
        return [intake.frame(image) for intake in intakes]

    def attempt(path: Path) -> list[Frame] | CloudsegError:
        return blaming_the_image(partial(frames_of, path))  # A bad image is reported when its turn comes.

    threads = max(1, cores() - 1)
    held = 0
    with importing(_MODULE) as is_imported:
        for path, frames in zip(paths, parallel_map(attempt, paths, threads, ahead=threads)):
            for intake, frame in zip(intakes, frames if isinstance(frames, list) else ()):
                intake.ready[path] = frame
                held += frame.pixels.nbytes + (0 if frame.no_data is None else frame.no_data.nbytes)
            if is_imported() or held > _MOST_BYTES:
                break
