"""`cloudseg compare`: arms side by side, each with a verdict against the baseline."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cloudseg.comparison.analysis import MARGIN, Analysis
from cloudseg.runs.find import find_runs, paths_of
from cloudseg.runs.run import Run
from cloudseg.system.console import table
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import csv_text
from cloudseg.system.notebook import Shown

if TYPE_CHECKING:
    import pandas as pd

Place = str | os.PathLike[str] | Run


def compare(
    *folders: Place | Iterable[Place], baseline: str | Run | None = None, margin: float = MARGIN
) -> "Comparison":
    """Compare the runs at or below `folders`.

    Args:
        folders: folders of runs, run folders, `Run` objects, or lists of those. By default, "runs".
        baseline: the arm that the others are set against, as a setting such as "downsample=area" or as a run. By
            default it is the oldest arm of the first folder.
        margin: arms whose scores are shown to be within this of the baseline's count as equivalent.
    """
    if not isinstance(baseline, str | os.PathLike | None) or not isinstance(margin, int | float):
        raise CloudsegError("baseline is a run or a setting such as 'downsample=area', and margin is a number.")
    return Comparison(
        find_runs(paths_of(folders or ["runs"])), None if baseline is None else os.fspath(baseline), margin
    )


class Comparison(Analysis, Shown):
    """An analysis with its outputs. `table`, `verdict`, `to_dict`, `to_csv`, `write_report` and `show` are public."""

    @property
    def paths(self) -> list[Path]:
        return [run.path for arm in self.arms for run in arm.runs]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each arm, the baseline first."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "verdict": self.verdict,
            "brier_verdict": self.smooth.verdict,
            "metric": self.arms[0].run.config.metric,
            "keys": list(self.arms[0].settings),
            "baseline": self.arms[0].name,
            "recommended": self.recommended and self.recommended.name,
            "folds": self.folds,
            "margin": self.margin,
            "detectable": self.detectable,
            "seed_noise": self.seed_noise,
            "dropped": list(self.dropped),
            "notes": self.notes,
            "arms": [
                {**row, "by_fold": arm.by_fold.tolist(), "runs": [str(run.path) for run in arm.runs]}
                for row, arm in zip(self.rows, self.arms)
            ],
        }

    def to_csv(self) -> str:
        return csv_text([self.rows[0].keys(), *(row.values() for row in self.rows)])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from cloudseg.comparison.report import write_report

        write_report(self, Path(path))

    def __repr__(self) -> str:
        tables = table(*self.verdict_table(), text_columns=2), table(*self.detail_table())
        parts = self.setting, *tables, "\n".join(self.remarks), self.smooth.verdict, self.verdict
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from cloudseg.comparison.report import summary_html

        return summary_html(self)
