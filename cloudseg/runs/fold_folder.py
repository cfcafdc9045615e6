"""One fold's folder inside a run."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open

from cloudseg.runs.migrations.records import with_score
from cloudseg.system.digests import file_digest
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import csv_text, read_json, reading, write_json, write_text

VERSION = 1
REMAKE = "Run its training command again: that keeps what is whole, and makes the rest anew."
RESTORE = "Restore it from a copy, or delete the run folder and train again."


LogRow = dict[str, Any]
"""One epoch's row of `log.csv`."""


@dataclass(frozen=True)
class FoldFolder:
    path: Path
    stretch: "FoldFolder | None" = None
    """With `trainer.final_stretch`, the folder of the model that goes on to train on the held-out images too."""

    @property
    def final(self) -> "FoldFolder":
        """The folder of the model that predicts new images. Scores and later folds never use the stretch."""
        return self.stretch if self.stretch and not self.cut else self

    @property
    def cut(self) -> tuple[int, int] | None:
        """If a time limit ended its training: the steps that its model has had, and those of the whole schedule."""
        path = self.path / "cut.json"
        with reading(path, "Delete it, and the fold's model."):
            return tuple(read_json(path, VERSION, "")["steps"]) if path.exists() else None

    def note_cut(self, steps: tuple[int, int] | None) -> None:
        if steps:
            write_json(self.path / "cut.json", VERSION, {"steps": steps})
        else:
            (self.path / "cut.json").unlink(missing_ok=True)

    @property
    def has_its_weights(self) -> bool:
        """Whether its own model has had the whole schedule."""
        return self.model.exists() and not self.cut

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoints(self) -> tuple[Path, Path]:
        """The latest, and the one before it."""
        return self.path / "checkpoint.pt", self.path / "checkpoint.previous.pt"

    @property
    def predictions(self) -> Path:
        return self.path / "oof.zip"

    @property
    def counts(self) -> Path:
        """The held-out images' threshold counts. If the file is missing, they are made from the predictions."""
        return self.path / "counts.npz"

    @property
    def stored(self) -> Path:
        """With `backbone.stored`, the record of which frozen layers this fold follows."""
        return self.path / "stored.json"

    @property
    def is_scored(self) -> bool:
        """Whether its own model is trained, and has predicted what it holds out."""
        return self.predictions.exists() and self.model.exists()

    @property
    def finished(self) -> bool:
        """Whether it has a model to predict with, and a score."""
        return self.is_scored and self.final.is_scored

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to train."""
        return self.finished and not self.final.cut

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        """Keep the message of an error that ends this fold's training, for the leaderboard."""
        path = self.path / "failure.json"
        path.unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            with suppress(CloudsegError):  # The disk may be what failed.
                write_json(path, VERSION, {"error": str(error) or type(error).__name__})
            raise

    @property
    def failure(self) -> str | None:
        path = self.path / "failure.json"
        return read_json(path, VERSION, "Delete it.")["error"] if path.exists() else None

    def seal(self, weights: list[Path]) -> None:
        """Record the hashes of files of weights, whose format has no checksum of its own."""
        hashes = {Path(os.path.relpath(file, self.path)).as_posix(): file_digest(file) for file in weights}
        write_json(self.path / "hashes.json", VERSION, hashes)

    def verify(self, file: Path) -> None:
        """Raise an error if a file of weights is cut, or is not the one that was sealed."""
        record = self.path / "hashes.json"
        hashes = read_json(record, VERSION, "Delete it.") if record.exists() else {}
        with reading(file, REMAKE if file == self.model else RESTORE), safe_open(file, "np"):
            wanted = hashes.get(Path(os.path.relpath(file, self.path)).as_posix())
            if wanted and wanted != file_digest(file):
                raise ValueError("its hash is wrong")

    def verify_model(self) -> None:
        self.verify(self.model)

    def write_log(self, log: list[LogRow]) -> None:
        write_text(self.path / "log.csv", csv_text([log[0].keys(), *(row.values() for row in log)]))

    def read_log(self, epochs: int | None = None) -> list[LogRow]:
        """The rows of `log.csv`. With `epochs`, any other number of them is damage."""
        path = self.path / "log.csv"
        with reading(path, "Restore it from a copy."):
            text = path.read_text()
            rows = [
                {name: json.loads(cell or "null") for name, cell in row.items()}
                for row in csv.DictReader(text.splitlines())
            ]
            if not text.endswith("\n") or not rows or len(rows) != (epochs or len(rows)):
                raise ValueError("it is cut")
            return [with_score(row) | {"seconds": float(row["seconds"])} for row in rows]
