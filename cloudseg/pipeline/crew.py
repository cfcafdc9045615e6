"""Worker processes, seen from the parent. A crew is the ranks that train one fold at a time.

Workers are fresh interpreters, not forks and not replays of the command line, so they start the same way from
a script, a notebook and a sweep.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from cloudseg.console import say
from cloudseg.errors import CloudsegError
from cloudseg.pipeline.plan import Job
from cloudseg.threads import cores
from cloudseg.training.stopping import Stop

REPLY = "\x1ecloudseg "
"""Marks a worker's answer among the lines that it prints."""

_POLL_SECONDS = 0.2


class Crew:
    def __init__(self, devices: Sequence[int], processes_in_all: int) -> None:
        self.devices, self.processes_in_all = devices, processes_in_all
        self.workers: list[subprocess.Popen[str]] = []
        self.lock, self.dismissed = threading.Lock(), False

    def _start(self) -> None:
        self.meeting = tempfile.TemporaryDirectory(prefix="cloudseg-")  # A file needs no free port.
        self.replies: SimpleQueue[tuple[int, dict[str, Any]]] = SimpleQueue()
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or str(Path.cwd()) for path in sys.path),
            "PYTHONIOENCODING": "utf-8",
            "LOCAL_WORLD_SIZE": str(self.processes_in_all),
        }
        environment.setdefault("OMP_NUM_THREADS", str(max(1, cores() // self.processes_in_all)))
        for rank in range(len(self.devices)):
            worker = subprocess.Popen(
                [sys.executable, "-u", "-m", "cloudseg.pipeline.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # Ctrl-C reaches the parent alone, which passes it on in good order.
            )
            self.workers.append(worker)
            threading.Thread(target=_relay, args=(worker, rank, self.replies), daemon=True).start()

    def _tell(self, rank: int, order: object) -> None:
        with suppress(OSError, ValueError, IndexError):  # A dead worker is reported by its relay.
            pipe = self.workers[rank].stdin
            assert pipe
            pipe.write(json.dumps(order) + "\n")
            pipe.flush()

    def train(self, job: Job, stop: Stop) -> bool:
        """As `train_fold`. If a rank fails, all are ended and its error is raised."""
        with self.lock:
            if self.dismissed:
                return False
            if not self.workers:
                self._start()
        size, meeting = len(self.devices), Path(self.meeting.name, "meeting").as_uri()
        order = {"config": job.config.to_dict(), "run": str(job.run), "fold": job.fold, "label": job.label}
        for rank, device in enumerate(self.devices):
            place = {"rank": rank, "size": size, "device_index": device, "meeting": meeting}
            self._tell(rank, order | {"place": place, "deadline": stop.deadline})
        finished, told = list[bool](), False
        while len(finished) < size:
            if stop.signal and not told:
                told = True
                for rank in range(size):
                    self._tell(rank, "stop")
            with suppress(Empty):
                rank, reply = self.replies.get(timeout=_POLL_SECONDS)
                if "finished" not in reply:
                    raise self._failure(rank, reply)
                finished.append(reply["finished"])
                stop.signal = stop.signal or reply["signal"]
        return all(finished)

    def _failure(self, rank: int, reply: dict[str, Any]) -> CloudsegError:
        # A rank that is killed says nothing, and the others' complaints can overtake the news of its death.
        with suppress(Empty):
            while "exit" not in reply:
                other = self.replies.get(timeout=_POLL_SECONDS)
                if "exit" in other[1]:
                    rank, reply = other
        self._end_workers()
        who = f"Rank {rank}" if len(self.devices) > 1 else f"The worker on device {self.devices[0]}"
        if "error" in reply:
            return CloudsegError(f"{who} failed: {reply['error']}")
        code = reply["exit"]
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        hint = " That is often the system running out of memory." if code == -9 else ""
        return CloudsegError(f"{who} {how}.{hint} Run the same command to go on from the last checkpoint.")

    def dismiss(self) -> None:
        """End the workers for good, whatever another thread is about to ask of them."""
        self.dismissed = True
        self._end_workers()

    def _end_workers(self) -> None:
        with self.lock:
            workers, self.workers = self.workers, []
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.wait()
            with suppress(OSError):
                assert worker.stdin
                worker.stdin.close()
        if workers:
            self.meeting.cleanup()


def _relay(worker: subprocess.Popen[str], rank: int, replies: SimpleQueue[tuple[int, dict[str, Any]]]) -> None:
    """Print through the parent, since a notebook shows nothing else."""
    assert worker.stdout
    with worker.stdout:
        for line in worker.stdout:
            if line.startswith(REPLY):
                replies.put((rank, json.loads(line.removeprefix(REPLY))))
            elif line.strip():
                with suppress(OSError, ValueError):  # A closed or narrow output must not stop the replies.
                    say(line.rstrip())
    replies.put((rank, {"exit": worker.wait()}))
