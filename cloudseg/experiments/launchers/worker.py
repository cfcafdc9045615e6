"""A worker process's program. It is given its parent's address as an argument, and the key for it on stdin."""

import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from queue import SimpleQueue

from cloudseg.added.training_data import TrainingData
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.launchers.messages import Done, Failed, SaveAndStop, Train
from cloudseg.runs.folder import RunFolder
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.system.console import show_warnings_plainly
from cloudseg.system.errors import CloudsegWarning, explained
from cloudseg.training.fold import train_fold
from cloudseg.training.live import LIVE


def _listen(parent: Connection, orders: SimpleQueue[Train], stop: Stop) -> None:
    with suppress(EOFError, OSError):
        while message := parent.recv():
            if isinstance(message, SaveAndStop):
                stop.signal = signal.SIGTERM
            else:
                orders.put(message)
    os._exit(0)  # The parent has let go, or has been killed. Everything on disk is whole at every moment.


def main() -> None:
    show_warnings_plainly()
    parent = Client(sys.argv[1], authkey=sys.stdin.buffer.read())
    stop = Stop()
    stores = Stores()
    ranks = None
    orders: SimpleQueue[Train] = SimpleQueue()
    threading.Thread(target=_listen, args=(parent, orders, stop), daemon=True).start()
    with stop.listening():
        while order := orders.get():
            config = order.job.config
            stop.deadline = order.deadline
            if config.resumes and not stores.recorded:
                stores.recorded = RunFolder(order.job.run_path).catalog
            LIVE.listener = parent.send if order.is_watched else None
            try:
                with warnings.catch_warnings():  # The parent has said all there is to say about the data.
                    warnings.simplefilter("ignore", CloudsegWarning)
                    data = TrainingData.open(config, stores)
                ranks = ranks or Ranks.join(
                    config.trainer, order.rank, order.size, order.device_index, order.rendezvous
                )
                parent.send(Done(train_fold(order.job, data, ranks, stop), stop.signal))
            except Exception as error:
                # The process stays until the parent ends it, so the other ranks' broken connections come later.
                parent.send(Failed(explained(error)))


if __name__ == "__main__":
    main()
