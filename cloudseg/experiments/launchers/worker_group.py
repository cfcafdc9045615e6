"""Worker processes, as their parent sees them.

Workers are fresh interpreters. They are not forks, and unlike `multiprocessing`'s they do not import the user's
script again, so they start the same way from a script, a notebook and a sweep.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from queue import Empty, SimpleQueue

from cloudseg.experiments.launchers.messages import Done, Exited, Failed, Reply, SaveAndStop, Train
from cloudseg.runtime.stopping import Stop
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import cores
from cloudseg.training.fold import Job
from cloudseg.training.live import LIVE, Tick

_POLL_SECONDS = 0.2


class Worker:
    """One process. Its replies, and at last its exit, are passed to `on_reply` from other threads."""

    def __init__(self, environment: dict[str, str], on_reply: Callable[[Reply], None]) -> None:
        key = os.urandom(32)
        self.on_reply = on_reply
        self.listener = Listener(authkey=key)
        self.connection: Future[Connection] = Future()
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-m", "cloudseg.experiments.launchers.worker", str(self.listener.address)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which passes it on in good order.
        )
        assert self.process.stdin
        with self.process.stdin:
            self.process.stdin.write(key)
        self.threads = [threading.Thread(target=each, daemon=True) for each in (self._receive, self._relay_output)]
        for thread in self.threads:
            thread.start()

    def send(self, message: Train | SaveAndStop) -> None:
        """Send a message, as soon as the worker has connected."""

        def deliver(connection: Future[Connection]) -> None:
            with suppress(OSError):  # A dead worker is reported by its exit.
                connection.result().send(message)

        self.connection.add_done_callback(deliver)

    def _receive(self) -> None:
        with suppress(EOFError, OSError), self.listener.accept() as connection:
            self.connection.set_result(connection)
            while True:
                message = connection.recv()
                if isinstance(message, Tick):
                    LIVE.tell(message)
                else:
                    self.on_reply(message)

    def _relay_output(self) -> None:
        """Print the worker's output through the parent, since a notebook shows nothing else."""
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                if line.strip():
                    with suppress(OSError, ValueError):  # A closed or narrow output must not hide the exit.
                        say(line.decode(errors="replace").rstrip())
        self.on_reply(Exited(self.process.wait()))

    def close(self) -> None:
        """Wait for a killed worker, and for the last of its output."""
        self.process.wait()
        if not self.connection.done():
            with suppress(OSError):
                Client(self.listener.address).close()  # This ends the wait in `accept`.
        for thread in self.threads:
            thread.join(timeout=5)
        self.listener.close()


class WorkerGroup:
    """The ranks that train one fold at a time: a worker for each of `devices`."""

    def __init__(self, devices: Sequence[int], processes_in_all: int) -> None:
        self.devices = devices
        self.processes_in_all = processes_in_all
        self.workers: list[Worker] = []
        self.lock = threading.Lock()
        self.closed = False

    def start(self) -> list[Worker]:
        """Start the workers, unless they are running or the group is closed. They take seconds to import torch."""
        with self.lock:
            if not self.workers and not self.closed:
                self._start()
            return self.workers

    def _start(self) -> None:
        self.rendezvous = tempfile.TemporaryDirectory(prefix="cloudseg-")  # A file needs no free port.
        replies: SimpleQueue[tuple[int, Reply]] = SimpleQueue()
        self.replies = replies
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or str(Path.cwd()) for path in sys.path),
            "PYTHONIOENCODING": "utf-8",
            "LOCAL_WORLD_SIZE": str(self.processes_in_all),
        }
        environment.setdefault("OMP_NUM_THREADS", str(max(1, cores() // self.processes_in_all)))

        def start(rank: int) -> Worker:
            return Worker(environment, lambda reply: replies.put((rank, reply)))

        self.workers = [start(rank) for rank in range(len(self.devices))]

    def train(self, job: Job, stop: Stop) -> bool:
        """Train a fold, and say whether it is finished. If a rank fails, all are ended and its error is raised."""
        workers = self.start()
        if not workers:
            return False
        rendezvous = Path(self.rendezvous.name, "rendezvous").as_uri()
        for rank, (worker, device) in enumerate(zip(workers, self.devices)):
            worker.send(Train(job, stop.first, rank, len(workers), device, rendezvous, bool(LIVE.listener)))
        finished: list[bool] = []
        told_to_stop = False
        while len(finished) < len(workers):
            if stop.signal and not told_to_stop:
                told_to_stop = True
                for worker in workers:
                    worker.send(SaveAndStop())
            with suppress(Empty):
                rank, reply = self.replies.get(timeout=_POLL_SECONDS)
                if not isinstance(reply, Done):
                    raise self._failure(rank, reply)
                finished.append(reply.finished)
                stop.signal = stop.signal or reply.signal
        return all(finished)

    def _failure(self, rank: int, reply: Failed | Exited) -> CloudsegError:
        # A rank that is killed says nothing, and the others' complaints can overtake the news of its death.
        with suppress(Empty):
            while not isinstance(reply, Exited):
                other_rank, other = self.replies.get(timeout=_POLL_SECONDS)
                if isinstance(other, Exited):
                    rank = other_rank
                    reply = other
        self._end_workers()
        who = f"Rank {rank}" if len(self.devices) > 1 else f"The worker on device {self.devices[0]}"
        if isinstance(reply, Failed):
            return CloudsegError(f"{who} failed: {reply.message}")
        status = reply.status
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        hint = " That is often the system running out of memory." if status == -9 else ""
        return CloudsegError(f"{who} {how}.{hint} Run the same command to go on from the last checkpoint.")

    def close(self) -> None:
        """End the workers for good, whatever another thread is about to ask of them."""
        self.closed = True
        self._end_workers()

    def _end_workers(self) -> None:
        with self.lock:
            workers = self.workers
            self.workers = []
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.close()
        if workers:
            self.rendezvous.cleanup()
