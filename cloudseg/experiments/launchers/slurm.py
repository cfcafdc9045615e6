"""The launcher for a cluster: one job for each arm. Settings and results travel as files on the shared disk."""

import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.launchers.base import ArmResult, Configs
from cloudseg.runs.run import Run
from cloudseg.runtime.stopping import Stop
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, write_json

VERSION = 1
_POLL_SECONDS = 2


@dataclass
class Slurm:
    submit: Callable[[Path, int], None]
    """Given a sweep's folder and a count, it has the cluster run `cluster_job` for each number, and waits."""

    def launch(self, configs: Configs, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        """Each job opens its own stores, keeps its own time limit, and gets its signals from the cluster."""
        folder = Path(next(iter(configs.values())).output).absolute() / "sweeps" / uuid.uuid4().hex[:8]
        for number, (name, config) in enumerate(configs.items()):
            write_json(
                folder / f"arm-{number}.json",
                VERSION,
                {"name": name, "config": config.to_dict() | {"typed": config.typed}},
            )
        say(f"Sending {len(configs)} jobs. Their logs are in {folder / '.submitit'}")
        causes = []

        def submit() -> None:
            try:
                self.submit(folder, len(configs))
            except Exception as error:  # The cluster refused the jobs, or killed one. The others' results still count.
                causes.append(f"{type(error).__name__}: {error}")

        waiting = threading.Thread(target=submit, daemon=True)
        waiting.start()
        left = dict(enumerate(configs))
        over = False
        while not over:  # Results are read as they come, since `submit` returns only after the last.
            waiting.join(_POLL_SECONDS)
            over = not waiting.is_alive()
            for number in [number for number in left if (folder / f"result-{number}.json").exists()]:
                yield _read_result(folder / f"result-{number}.json", left.pop(number))
        for name in left.values():
            yield ArmResult(name, error=CloudsegError(" ".join(["Its job ended with no result.", *causes])))


def _read_result(path: Path, name: str) -> ArmResult:
    result = read_json(path, VERSION, "Run the sweep again.")
    if "error" in result:
        return ArmResult(name, error=CloudsegError(result["error"]))
    say(f"Arm {name} ended: {result['run']}")
    return ArmResult(name, Run(result["run"]), finished=not result["stopped"])
