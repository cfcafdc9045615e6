"""`data.test`: a labelled split that no model and no rule has seen. It is scored once, when a run is finished."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cloudseg.added.alike import moved_to
from cloudseg.added.labelled import Labelled, read_labelled
from cloudseg.config.data_schema import ALL_SPLITS, NO_TEST
from cloudseg.config.schema import Config
from cloudseg.data.finding.splits import NoSuchSplit
from cloudseg.data.stores.shared import Stores
from cloudseg.inference.submitting import Watch, unwatched
from cloudseg.packs.evaluator import AllSeen, Evaluator
from cloudseg.packs.load import open_models
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError, warn


def read_test_split(config: Config, stores: Stores) -> Labelled | None:
    """The images that `data.test` names: a split of `data.root`, or else a folder of their own."""
    name = config.data.test
    if not name or name == NO_TEST:
        return None
    return stores.once((name, config.data, config.tiles.mode), lambda: _read(name, config, stores))


def _read(name: str, config: Config, stores: Stores) -> Labelled:
    data = config.data.without_added()
    layout = stores.layout(data)
    trained = stores(config).catalog
    try:
        test = read_labelled(replace(data, split=name, validation=None, test=None, typed=[]), trained, "data.test")
    except NoSuchSplit as error:
        folder = next((each for each in (layout.root / name, Path(name).expanduser()) if each.is_dir()), None)
        if not folder:
            raise CloudsegError(f"data.test: {error}") from None
        test = read_labelled(replace(moved_to(folder, data), split=ALL_SPLITS), trained, "data.test")
    known = {entry.digest for entry in trained.entries}
    if all(entry.digest in known for entry in test.catalog.entries):
        raise CloudsegError(f"data.test={name} names images that the run trains on or holds out. Name others.")
    return test


@contextmanager
def scored_as_predicted(run: Run, config: Config, stores: Stores) -> Iterator[Watch]:
    """What is to watch the submission's predictions, so that the test split need not be predicted again."""
    evaluator, test = None, read_test_split(config, stores)
    if test and not run.folder.label.dropped:
        with suppress(CloudsegError):  # `score_test_split` reports any fault.
            evaluator = Evaluator(open_models([run.path], False), test)
    yield evaluator.watch if evaluator else unwatched
    if test and evaluator and evaluator.scored:
        with suppress(CloudsegError):
            _keep(run, config.data.test or "", test, evaluator)


def score_test_split(run: Run, name: str, test: Labelled, title: str = "") -> None:
    """Print the run's score on a test split. It is kept in `test.json`, until the model or the images change."""
    model = open_models([run.path], False)
    if run.folder.read_test_scores().get("key") != _key_of(run, model, test):
        try:
            _keep(run, name, test, Evaluator(model, test))
        except AllSeen as error:  # The run and its own score stand.
            return warn(f"data.test={name} gives no score. {error.cause}")
    say(f"\n{title}On the test split:\n{run.folder.read_test_scores()['text']}")


def _keep(run: Run, name: str, test: Labelled, evaluator: Evaluator) -> None:
    result = evaluator.evaluation(run.config.trainer.accelerator)
    key = _key_of(run, evaluator.model, test)
    run.folder.write_test_scores({"key": key, "split": name, **result.to_dict(), "text": str(result)})


def _key_of(run: Run, model: SavedModel, test: Labelled) -> str:
    return digest_of(
        [
            [file_digest(run.folder.fold(fold).final.model) for fold in run.folder.finished],
            model.rule.to_dict(model.classes),
            test.catalog.digest,
            test.data.groups,
            test.catalog.objects_digest,
            [each.group for each in test.catalog.entries],
        ]
    )
