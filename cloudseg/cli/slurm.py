"""Sweeps on a cluster, through Hydra's launchers: one job for each arm."""

import importlib.util
import signal
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra

from cloudseg.cli.compose import CONF, quote
from cloudseg.config import Config
from cloudseg.console import say, show_warnings_plainly
from cloudseg.errors import CloudsegError, explained
from cloudseg.files import read_json, write_json
from cloudseg.pipeline.sweep import Outcome, train
from cloudseg.runs import Run

VERSION = 1


def launch(arms: Mapping[str, Config], launcher: Sequence[str]) -> Outcome:
    """The arms are composed already. Hydra sweeps over their numbers, and each job reads its own from a file."""
    if importlib.util.find_spec("hydra_plugins") is None or importlib.util.find_spec("submitit") is None:
        raise CloudsegError("hydra/launcher needs the submitit launcher. Run: pip install hydra-submitit-launcher")
    folder = Path(next(iter(arms.values())).output).absolute() / "sweeps" / uuid.uuid4().hex[:8]
    for index, (name, config) in enumerate(arms.items()):
        write_json(folder / f"arm-{index}.json", VERSION, {"name": name, "config": config.to_dict()})
    say(f"Sending {len(arms)} jobs. Their logs are in {folder / '.submitit'}")
    sweep = [f"folder={quote(str(folder))}", f"arm=range({len(arms)})", *launcher]
    with Watcher(folder, list(arms)) as watcher, patch.object(sys, "argv", ["cloudseg", "-m", *sweep]):
        hydra.main(str(CONF), "launch", version_base="1.3")(_job)()
    return watcher.outcome


def _job(task: Any) -> None:
    """Runs on a compute node. It leaves word of how it ended, so that one failure does not end the sweep."""
    show_warnings_plainly()
    folder = Path(task.folder)
    arm = read_json(folder / f"arm-{task.arm}.json", VERSION, "`output` must be on a disk that all nodes share.")
    try:
        outcome = train({arm["name"]: Config.from_dict(arm["config"])})
        word = {"run": str(outcome.runs[0].path.absolute()), "stopped": outcome.stopped}
    except Exception as error:
        outcome, word = Outcome(), {"error": explained(error)}
    if outcome.signal:
        say("Stopped with the work saved. If the job is requeued, it goes on from here.")
        if outcome.signal == signal.SIGUSR2:  # The time limit is near: submitit's handler requeues the job.
            signal.raise_signal(signal.SIGUSR2)
        sys.exit(128 + outcome.signal)  # Slurm requeues a pre-empted job itself, and not a cancelled one.
    write_json(folder / f"result-{task.arm}.json", VERSION, word)


class Watcher:
    """Says how each job ended as soon as it has: Hydra alone would wait for the last."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self.folder, self.names, self.words = folder, names, dict[int, dict[str, Any]]()
        self.over = threading.Event()
        self.thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Watcher":
        self.thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> bool:
        self.over.set()
        self.thread.join()
        self._look()
        # Hydra exits if a job was killed, having said why. What the other jobs did still counts.
        return kind is SystemExit and bool(self.words)

    def _watch(self) -> None:
        while not self.over.wait(2):
            self._look()

    def _look(self) -> None:
        for index, name in enumerate(self.names):
            path = self.folder / f"result-{index}.json"
            if index not in self.words and path.exists():
                word = self.words[index] = read_json(path, VERSION, "Run the sweep again.")
                say(f"Arm {name} failed: {word['error']}" if "error" in word else f"Arm {name} ended: {word['run']}")

    @property
    def outcome(self) -> Outcome:
        words = [self.words.get(index, {}) for index in range(len(self.names))]
        failed = [name for name, word in zip(self.names, words) if "run" not in word]
        return Outcome(
            [Run(word["run"]) for word in words if "run" in word], failed, any(w.get("stopped") for w in words)
        )
