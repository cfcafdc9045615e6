"""`cloudseg.train`: the job, from Python."""

import os
import signal
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Union

import numpy as np

from cloudseg import pipeline
from cloudseg.api.keywords import overrides_for
from cloudseg.config.reference import key_listing
from cloudseg.data.sources.advice import tried_advice
from cloudseg.runs.find import paths_of
from cloudseg.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd

    from cloudseg.api.inspection import Dataset

Several = np.ndarray | Sequence[Any]
Data = Union[str, os.PathLike[str], tuple[Several, Several], "pd.DataFrame", "Dataset", Mapping[str, Any]]


@tried_advice()
def train(
    *overrides: str,
    data: Data | None = None,
    experiment: str | None = None,
    minutes: float | None = None,
    task: Literal["multilabel", "multiclass", "instances", "objects"] | None = None,
    metric: str | type | None = None,
    fold: int | Literal["all", "full"] | None = None,
    resize: str | tuple[int, int] | None = None,
    backbone: str | Mapping[str, Any] | None = None,
    model: str | type | Mapping[str, Any] | None = None,
    name: str | None = None,
    output: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | Run | None = None,
    **settings: Any,
) -> Run:
    """Prepare, train, score and submit, as `cloudseg train` does.

        run = cloudseg.train(data="polyps", experiment="auto", minutes=5)
        run.show()
        masks = run.predict(images)

    If the time runs out, the run has a score and a model from the steps that there were, and can go on.

    Args:
        overrides: settings as on the command line, such as "trainer.lr=1e-3".
        data: a folder; a pair (images, masks) of arrays, or of lists of arrays or paths; a DataFrame with the columns
            `image` and `mask`, or of RLE, which may have `group` and `fold` too; or what `cloudseg.inspect` returned.
        experiment: "auto" plans the other settings from the data. Any other is a preset, such as "instant".
        minutes: the time limit, `trainer.max_minutes`. That of "auto" is 5 by default.
        task: what is predicted. "auto" tells it from the labels.
        metric: what is scored, such as "dice", "iou" or "mask_ap", or your own subclass of `cloudseg.Metric`.
        fold: the one that is held out; "all" for cross-validation; or "full" to train on every image.
        resize: the (height, width) to train at, "native", a scale such as "0.5x", or a spacing such as "0.8mm".
        backbone: a preset such as "resnet34" or "dinov2_small", or a dict of its keys.
        model: a preset such as "unet", a dict of its keys, or your own subclass of `torch.nn.Module`.
        name: a label by which commands find the run.
        output: the folder that the run's own is made in. By default, "runs".
        resume: a run to go on with, from its own settings. Others may then only be paths, hardware and the like.
        settings: any key below, in a dict for its section, as in `trainer={"lr": 1e-3}`. Where no other section has the
            word, `lr=1e-3` will do.
    """
    main: dict[str, Any] = {"experiment": experiment, "minutes": minutes, "task": task, "metric": metric, "fold": fold}
    main |= {"resize": resize, "backbone": backbone, "model": model, "name": name, "output": output}
    typed = overrides_for(overrides, data, {key: each for key, each in main.items() if each is not None} | settings)
    outcome = pipeline.train(typed, resume=None if resume is None else paths_of([resume])[0])
    if outcome.signal:
        signal.raise_signal(outcome.signal)  # The work is saved; now let the signal do what it would have done.
    return outcome.runs[0]


train.__doc__ = f"{train.__doc__}\n{key_listing('    ')}"
