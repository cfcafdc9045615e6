"""`cloudseg.evaluate`: a model's scores on labelled images. They are predicted just as `predict` would predict them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cloudseg.added.alike import moved_to
from cloudseg.added.labelled import read_labelled
from cloudseg.comparison.evaluation import Evaluation
from cloudseg.config.data_schema import ALL_SPLITS, DataConfig
from cloudseg.config.keys import settings as keys_of
from cloudseg.config.schema import CacheConfig, counts_objects
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.image_tables import has_column
from cloudseg.data.sources.advice import tried_advice
from cloudseg.data.sources.in_memory import data_settings
from cloudseg.inference.segmenter import Segmenter
from cloudseg.packs.evaluator import Evaluator
from cloudseg.packs.load import ModelPath, open_models
from cloudseg.runs.find import paths_of
from cloudseg.system.errors import CloudsegError, unknown, warn

_OF_THE_MODEL = (
    "root",
    "frames",
    "frame_target",
    "bands",
    "window",
    "spacing",
    "band_files",
    "band_frame",
    "valid_file",
    "extra",
    "pseudo",
    "validation",
    "test",
)
"""The `data` keys that cannot be chosen here."""


@tried_advice()
def evaluate(
    *models: ModelPath | Iterable[ModelPath],
    data: Any,
    split: str | None = None,
    metric: str | Sequence[str] | None = None,
    device: Any = "auto",
    trust_code: bool = False,
    backend: str | None = None,
    slide: bool | None = None,
    any_values: bool = False,
    include_seen: bool = False,
    **settings: Any,
) -> Evaluation:
    """Score a model on labelled images, in any form that `cloudseg.prepare` reads.

    Images that it has learned from, and their relatives, are left out.

    Args:
        models, device, trust_code, backend, slide, any_values: as for `cloudseg.load`.
        data: as for `cloudseg.train`: a folder, arrays, a DataFrame, or what `cloudseg.inspect` returned.
        split: one split of it, such as "val" or "test". By default, all its labelled images are scored.
        metric: as the key `metric`, or several. `score` is that of the first. By default it is the model's own.
        include_seen: whether to score those too, as for a look at the training error.
        settings: keys of `data`, such as `ignore=255`, where these labels differ from those of training.
    """
    loaded = next((each.options for each in models if isinstance(each, Segmenter)), {})
    device, trust_code = (
        loaded.get("device") if device == "auto" else device,
        trust_code or loaded.get("trust_code", False),
    )
    backend, any_values = backend or loaded.get("backend"), any_values or loaded.get("any_values", False)
    slide = loaded.get("slide") if slide is None else slide
    model = open_models(paths_of(models), trust_code).as_asked(backend, slide, any_values)
    found = data_settings(data, settings, CacheConfig().folder)
    root = Path(found.pop("root")).expanduser()
    own = {key: each for key, each in found.items() if key in settings or key not in (*_OF_THE_MODEL, "folds_file")}
    keys = _settings_for(model.config.data, root, own)
    metrics = metric.replace(",", " ").split() if isinstance(metric, str) else metric or ()
    if not (isinstance(metrics, Sequence) and all(isinstance(each, str) for each in metrics)):
        raise CloudsegError(f"metric is a name such as 'iou', an import path, or a list of those; got {metric!r}.")
    keys = replace(keys, split=split or ALL_SPLITS, objects=keys.objects or any(map(counts_objects, metrics)))
    trained = Catalog([], model.target, legend=model.legend, reading=model.members[0].reading)
    labelled = read_labelled(keys, trained, "evaluate")
    return Evaluator(model, labelled, metrics, trust_code, include_seen).evaluation(device or "auto")


def _settings_for(trained: DataConfig, root: Path, typed: dict[str, Any]) -> DataConfig:
    """What was set for training holds where it fits this folder too."""
    allowed = [key for key in keys_of(trained) if key not in _OF_THE_MODEL]
    for key in typed.keys() - set(allowed):
        if key in _OF_THE_MODEL:
            raise CloudsegError(
                f"data.{key} cannot be set here: the model reads images as it was trained to. Remove it."
            )
        raise unknown("data key", key, allowed)
    if not root.exists():
        raise CloudsegError(f"{root} does not exist. Give a folder of images and their labels.")
    data = replace(moved_to(root, trained), groups="auto", regions=None, skip_bad=False)
    data = replace(data, typed=list(typed), **typed)
    if data.group_column and "group_column" not in typed and not has_column(data, data.group_column):
        warn(f"{root} has no table with the column {data.group_column}, so its images' groups are not checked.")
        return replace(data, group_column=None)
    return data
