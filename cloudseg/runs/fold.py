"""One fold's folder inside a run."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloudseg.system.files import csv_text, reading, write_text

RESTORE = "Restore it from a copy, or delete the run folder and train again."

LogRow = dict[str, Any]
"""One epoch's row of `log.csv`."""


def with_score(row: LogRow) -> LogRow:
    """A stored row with its `score`. A row that lacks one is from a run whose metric is Dice."""
    return row if "score" in row else row | {"score": row["dice"]}


@dataclass(frozen=True)
class Fold:
    path: Path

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
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def finished(self) -> bool:
        return self.predictions.exists() and self.model.exists()

    def write_log(self, log: list[LogRow]) -> None:
        write_text(self.path / "log.csv", csv_text([log[0].keys(), *(row.values() for row in log)]))

    def read_log(self) -> list[LogRow]:
        path = self.path / "log.csv"
        with reading(path, RESTORE), path.open(newline="") as file:
            rows = [{name: json.loads(cell or "null") for name, cell in row.items()} for row in csv.DictReader(file)]
            return [with_score(row) for row in rows]
