"""Whole commands of `experiment=auto` from an empty cache. Each result is kept, so a table goes on where it stopped."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cloudseg
from benchmarks.releases import LAST, PROJECT, code_of, timed
from benchmarks.sets import SETS
from cloudseg.runs.run import Run


class Attempt(NamedTuple):
    score: float
    error: float
    """The score's standard error over the images."""
    minutes: float
    """What the command took."""
    model: str = ""

    def __str__(self) -> str:
        return f"{self.score:.3f} in {self.minutes:.1f} min"


class Attempts(NamedTuple):
    """`sets` has the data sets by name, and `folder` the results. Delete a result to measure it again."""

    sets: Path
    folder: Path

    def root(self, name: str) -> Path:
        return SETS[name].root(self.sets.absolute() / name, self.folder)

    def found(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if (self.sets / name).is_dir()]

    def kept(self, label: str, measure: Callable[[Path], Attempt]) -> Attempt | None:
        """None if the command failed. `measure` gets an empty folder."""
        path = self._file(label, "json")
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                try:
                    attempt = measure(Path(scratch))
                except subprocess.CalledProcessError:
                    return None
            path.write_text(json.dumps(attempt._asdict()))
            print(f"| {label} | {attempt}", file=sys.stderr, flush=True)
        return Attempt(**json.loads(path.read_text()))

    def today(self, name: str, minutes: float, *settings: str) -> Attempt | None:
        return self._trained("today", name, minutes, settings, lambda scratch: PROJECT)

    def released(self, name: str, minutes: float) -> Attempt | None:
        return self._trained(LAST, name, minutes, (), lambda scratch: code_of(LAST, scratch))

    def _file(self, label: str, suffix: str) -> Path:
        return self.folder / re.sub(r"[^\w.]+", "-", f"{label}.{suffix}")

    def _trained(
        self, version: str, name: str, minutes: float, settings: Sequence[str], code: Callable[[Path], Path]
    ) -> Attempt | None:
        label = " ".join([name, version, f"{minutes:g}", *settings])

        def measure(scratch: Path) -> Attempt:
            places = f"data.root={self.root(name)}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'runs'}"
            recipe = [] if any(each.startswith("experiment=") for each in settings) else ["experiment=auto"]
            given = [*recipe, *SETS[name].settings.split(), f"trainer.max_minutes={minutes:g}", *settings]
            lines = timed(["train", *places, *given], code(scratch))
            self._file(label, "log").write_text("".join(f"{seconds:6.1f} {line}" for seconds, line in lines))
            run = Run(next((scratch / "runs").glob("*/run.json")).parent)
            return Attempt(*_score_of(run, self.root(name), version == LAST), lines[-1][0] / 60, run.config.model.arch)

        return self.kept(label, measure)


def _score_of(run: Run, root: Path, is_released: bool) -> tuple[float, float]:
    """On any test images. The release scored relatives of its training images too, so it is scored anew."""
    if not run.config.data.test:
        scores = run.scores(run.scored_folds)
        return scores.score, scores.standard_error
    if is_released:
        found = cloudseg.evaluate(run.path, data=root, split=run.config.data.test).to_dict()
    else:
        found = run.folder.read_test_scores()
    return found["score"], (found["high"] - found["low"]) / 3.92
