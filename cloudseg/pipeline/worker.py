"""A worker process: `python -m cloudseg.pipeline.worker`. It reads orders from its parent, a JSON line each."""

import json
import os
import signal
import sys
import threading
import warnings
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from cloudseg.config import Config
from cloudseg.console import say, show_warnings_plainly
from cloudseg.errors import CloudsegWarning, explained
from cloudseg.pipeline.crew import REPLY
from cloudseg.pipeline.plan import Stores
from cloudseg.training.loop import train_fold
from cloudseg.training.ranks import Ranks
from cloudseg.training.stopping import Stop


def _listen(orders: SimpleQueue[dict[str, Any]], stop: Stop) -> None:
    for line in sys.stdin:
        order = json.loads(line)
        if order == "stop":
            stop.signal = signal.SIGTERM
        else:
            orders.put(order)
    os._exit(0)  # The parent has let go, or has been killed. Everything on disk is whole at every moment.


def _reply(**answer: Any) -> None:
    say(f"\n{REPLY}{json.dumps(answer)}")


def main() -> None:
    show_warnings_plainly()
    stop, stores, ranks = Stop(), Stores(), None
    orders: SimpleQueue[dict[str, Any]] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders, stop), daemon=True).start()
    with stop.listening():
        while order := orders.get():
            try:
                config, stop.deadline = Config.from_dict(order["config"]), order["deadline"]
                with warnings.catch_warnings():  # The parent has said all there is to say about the data.
                    warnings.simplefilter("ignore", CloudsegWarning)
                    store = stores(config)
                ranks = ranks or Ranks.join(config.trainer, **order["place"])
                finished = train_fold(config, store, Path(order["run"]), order["fold"], ranks, stop, order["label"])
                _reply(finished=finished, signal=stop.signal)
            except Exception as error:
                # The process stays until the parent ends it, so the other ranks' broken connections come later.
                _reply(error=explained(error))


if __name__ == "__main__":
    main()
