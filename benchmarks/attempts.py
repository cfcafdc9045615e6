"""Whole commands of `experiment=auto` from an empty cache. Each result is kept, so a table goes on where it stopped."""

import json
import re
import shutil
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
    plan: str = ""
    """The name of the candidate that the trials chose."""

    def __str__(self) -> str:
        return f"{self.score:.3f} in {self.minutes:.1f} min"


class Attempts(NamedTuple):
    """`sets` has the data sets by name, and `folder` the results. Delete a result to measure it again."""

    sets: Path
    folder: Path

    def root(self, name: str) -> Path:
        return SETS[name].root(self._download(name), self.folder)

    def found(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self._download(name).is_dir()]

    def _download(self, name: str) -> Path:
        return self.sets.absolute() / (SETS[name].folder or name)

    def kept(self, label: str, measure: Callable[[Path], Attempt]) -> Attempt | None:
        """None if the command failed. `measure` gets an empty folder."""
        path = self.file(label, "json")
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                try:
                    attempt = measure(Path(scratch))
                except (subprocess.CalledProcessError, cloudseg.CloudsegError):  # The second: it left no finished fold.
                    return None
            path.write_text(json.dumps(attempt._asdict()))
            print(f"| {label} | {attempt}", file=sys.stderr, flush=True)
        return Attempt(**json.loads(path.read_text()))

    def today(self, name: str, minutes: float) -> Attempt | None:
        return self._trained(f"{name} today {minutes:g}", name, minutes, ["experiment=auto"])

    def pasted(self, name: str, minutes: float, label: str, plan: Sequence[str]) -> Attempt | None:
        """Other settings in place of `experiment=auto`."""
        return self._trained(f"{name} {minutes:g} {label}", name, minutes, plan)

    def released(self, name: str, minutes: float, experiment: str = "auto") -> Attempt | None:
        """Without test images, it holds out what today's run did. It still trains on their neighbours."""
        settings = [f"experiment={experiment}", *self.same_folds(name)]
        label = f"{name} {LAST} {minutes:g}{f' {experiment}' * (experiment != 'auto')}"
        return self._trained(label, name, minutes, settings, is_released=True)

    def same_folds(self, name: str) -> list[str]:
        """The setting that gives another command the folds of today's, if it has been scored on one of them."""
        folds = self.file(f"{name} folds", "csv")
        return [f"data.folds_file={folds}"] if folds.exists() else []

    def file(self, label: str, suffix: str) -> Path:
        return self.folder / re.sub(r"[^\w.]+", "-", f"{label}.{suffix}")

    def _trained(
        self, label: str, name: str, minutes: float, settings: Sequence[str], is_released: bool = False
    ) -> Attempt | None:
        def measure(scratch: Path) -> Attempt:
            places = f"data.root={self.root(name)}", f"cache.dir={scratch / 'cache'}", f"output={scratch / 'runs'}"
            given = [*settings, *SETS[name].settings.split(), f"trainer.max_minutes={minutes:g}"]
            lines = timed(["train", *places, *given], code_of(LAST, scratch) if is_released else PROJECT)
            log = "".join(f"{seconds:6.1f} {line}" for seconds, line in lines)
            self.file(label, "log").write_text(log)
            best = re.search(r"\| (\S+) +\|.* the result \|", log)  # A long command makes several runs.
            run = Run(best[1] if best else next((scratch / "runs").glob("*/run.json")).parent)
            if not (self.same_folds(name) or is_released or run.config.data.test or run.config.data.validation):
                shutil.copy(run.path / "folds.csv", self.file(f"{name} folds", "csv"))
            plan = "; ".join(re.findall(r"\| (\S.*?) +\|.* chosen \|", log))
            return Attempt(
                *_score_of(run, self.root(name), is_released), lines[-1][0] / 60, run.config.model.arch, plan
            )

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
