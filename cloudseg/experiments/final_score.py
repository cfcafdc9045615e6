"""`data.test`: a labelled split that no model and no rule has seen. It is scored once, when a run is finished."""

from dataclasses import replace
from pathlib import Path

from cloudseg.added.alike import moved_to
from cloudseg.added.labelled import Labelled, read_labelled
from cloudseg.config.data_schema import ALL_SPLITS, NO_TEST
from cloudseg.config.schema import Config
from cloudseg.data.finding.splits import NoSuchSplit
from cloudseg.data.stores.shared import Stores
from cloudseg.packs.evaluate import AllSeen, evaluate_on
from cloudseg.packs.load import open_models
from cloudseg.runs.run import Run
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError, warn


def read_test_split(config: Config, stores: Stores) -> Labelled | None:
    """The images that `data.test` names: a split of `data.root`, or else a folder of their own."""
    data = config.data.without_added()
    name = data.test
    if not name or name == NO_TEST:
        return None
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


def score_test_split(run: Run, name: str, test: Labelled, title: str = "") -> None:
    """Print the run's score on a test split. It is kept in `test.json`, until the model or the images change."""
    folder = run.folder
    model = open_models([run.path], False)
    weights = [file_digest(folder.fold(fold).final.model) for fold in folder.finished]
    key = digest_of(
        [
            weights,
            model.rule.to_dict(model.classes),
            test.catalog.digest,
            test.data.groups,
            test.catalog.objects_digest,
            [each.group for each in test.catalog.entries],
        ]
    )
    kept = folder.read_test_scores()
    if kept.get("key") != key:
        try:
            result = evaluate_on(model, test, device=run.config.trainer.accelerator)
        except AllSeen as error:  # The run and its own score stand.
            return warn(f"data.test={name} gives no score. {error.cause}")
        kept = {"key": key, "split": name, **result.to_dict(), "text": str(result)}
        folder.write_test_scores(kept)
    say(f"\n{title}On the test split:\n{kept['text']}")
