"""`cloudseg score`: predictions against the truth, as two tables, two COCO files or two folders of masks."""

from pathlib import Path
from typing import Any

from cloudseg.config.data_schema import DataConfig
from cloudseg.geometry.resize import Size
from cloudseg.scoring.base import Metric
from cloudseg.scoring.scorer import overall_score
from cloudseg.submission.paired.coco import paired_coco
from cloudseg.submission.paired.folders import scores_of_folders
from cloudseg.submission.paired.tables import scores_of_tables


def score(
    path: Path,
    truth: Path,
    metric: Metric,
    data: DataConfig | None = None,
    size: Size | None = None,
    settings: dict[str, Any] | None = None,
) -> float:
    """`data` and `size` say how to read tables, and `settings` are the keys of `data` for a folder of true masks."""
    if path.is_dir():
        return overall_score(scores_of_folders(path, truth, metric, settings or {}), metric.as_published)
    if path.suffix.lower() == ".json":
        paired = paired_coco(path, truth, metric)
        return (
            paired.by_pycocotools()
            if metric.ranks_at and paired.has_crowds
            else overall_score(paired.case_scores(), metric)
        )
    case_scores = scores_of_tables(path, truth, metric, data or DataConfig(), size)
    return overall_score(case_scores, metric.as_published, as_kaggle=True)
