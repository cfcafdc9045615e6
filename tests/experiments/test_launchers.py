"""The contract of a Launcher: one result for each arm, with the weights that this process would have trained."""

import pytest

import cloudseg
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.cluster_job import train_arm
from cloudseg.experiments.launchers.in_process import InProcess
from cloudseg.experiments.launchers.local_workers import LocalWorkers
from cloudseg.experiments.launchers.slurm import Slurm
from cloudseg.experiments.launchers.torchrun import Torchrun
from cloudseg.pipeline import planned
from cloudseg.runtime.stopping import Stop
from tests.helpers import same_weights, slow


def cluster(folder, count):
    for number in range(count):
        train_arm(folder, number)


LAUNCHERS = {
    "this process": lambda trainer: InProcess(),
    "local workers": lambda trainer: LocalWorkers(2),
    "jobs on one device": lambda trainer: LocalWorkers(1, jobs=2),
    "torchrun": Torchrun,  # As a world of one. test_ranks.py starts the real torchrun, and the real submitit.
    "slurm": lambda trainer: Slurm(cluster),
}


def launch(kind, tiny, arms, *common):
    configs = {name: planned([*tiny, "fold=all", *common, setting]) for name, setting in arms.items()}
    trainer = next(iter(configs.values())).trainer
    results = list(LAUNCHERS[kind](trainer).launch(configs, Stores(configs.values()), Stop.after(trainer.max_minutes)))
    assert sorted(result.name for result in results) == sorted(arms)
    return {result.name: result for result in results}


@pytest.mark.parametrize(
    "kind", [slow(kind) if kind in ("jobs on one device", "local workers") else kind for kind in LAUNCHERS]
)
def test_it_stops_resumes_and_ends_as_this_process_would(kind, tiny, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    arms = {"first": "seed=0", "second": "seed=1"}
    stopped = launch(kind, tiny, arms, "trainer.max_minutes=0")
    assert not any(result.finished or result.error for result in stopped.values())
    assert stopped["first"].run.folder.fold(0).checkpoints[0].exists()
    for name, result in launch(kind, tiny, arms).items():
        alone = cloudseg.train(*tiny, "fold=all", arms[name], "output=alone")
        assert result.finished and all(same_weights(result.run, alone, fold) for fold in range(3))
        assert result.run.submission.read_text() == alone.submission.read_text()


@pytest.mark.parametrize("kind", ["this process", slow("local workers"), "slurm"])
def test_a_failed_arm_leaves_the_others(kind, tiny):
    """Under torchrun, one failure ends all."""
    results = launch(kind, tiny, {"in planning": "fold=7", "in training": "model.args.dropout=7", "good": "seed=0"})
    assert "Choose 0 to 2" in str(results["in planning"].error) and "dropout" in str(results["in training"].error)
    assert results["good"].finished and results["good"].run.score > 0


@pytest.mark.slow
def test_what_a_worker_prints_cannot_pass_for_its_answer(tiny, capsys):
    results = launch("local workers", tiny, {"": "model.arch=tests.plugins.Noisy"})
    assert results[""].finished and '{"finished": false}' in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["this process", slow("jobs on one device")])
def test_folds_that_are_swept_are_submitted_once(kind, tiny, capsys):
    results = launch(kind, tiny, {str(fold): f"fold={fold}" for fold in range(3)})
    assert all(result.finished for result in results.values()) and capsys.readouterr().out.count("checked against") == 1
