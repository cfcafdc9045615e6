"""Measuring how fast a configuration trains and predicts on this machine."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count

from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.stores.store import Store
from cloudseg.inference.torch_backend import InferenceOptions, TorchBackend
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware, memory_advice
from cloudseg.runtime.ranks import Ranks
from cloudseg.training.feed import Feed
from cloudseg.training.fold import make_state
from cloudseg.training.initial_state import new_network
from cloudseg.training.inputs import Inputs, inputs_for, kind_of_inputs
from cloudseg.training.loop import train_step
from cloudseg.training.state import Schedule
from cloudseg.training.validation import Validator

_SELDOM = 100
"""Validation that comes no more often than after so many epochs is not worth timing."""
_WARM_UP_STEPS = 3  # A GPU tunes its kernels in the first, and records its graph in the third.


@dataclass(frozen=True)
class Speed:
    """Seconds. All but `start` are for one image."""

    start: float
    """Building the model, and its first steps."""
    training: float
    validation: float
    """Scoring one held-out image between epochs."""
    prediction: float
    """Predicting one image with a finished fold, with any flips, and with scoring."""
    features: float
    """Computing the output of stored layers."""


def each_takes(work: Iterable[int], seconds: float, wait: Callable[[], None] = lambda: None, warm_up: int = 1) -> float:
    """Seconds for one item. `work` yields how many it has just done; its first `warm_up` pieces are not timed."""
    pieces = iter(work)
    done = 0
    for _ in range(warm_up):
        next(pieces)
    wait()
    began = time.perf_counter()
    for piece in pieces:
        done += piece
        if time.perf_counter() - began > seconds:
            break
    wait()
    return (time.perf_counter() - began) / done


def trial_inputs(config: Config, store: Store, hardware: Hardware) -> Inputs:
    """The inputs of a model that is trained only to be timed. Any features are the real ones, and are kept."""
    pretrained = kind_of_inputs(config).computes_features and not config.model.init_from
    return inputs_for(config, new_network(config, Fold(0), store, pretrained), store, hardware)


def measure(config: Config, data: TrainingData, seconds: float) -> Speed:
    """Train and predict for about `seconds` in all, as a fold on one device would."""
    store = data.own
    hardware = Hardware.of(config.trainer)
    with memory_advice(config.trainer):
        trial_inputs(config, store, hardware).prepare(data.added)  # What is paid once stays out of a fold's time.
        began = time.perf_counter()
        inputs = trial_inputs(config, store, hardware)
        feed = Feed(inputs.loader(store, 0), config.trainer, Ranks())
        state = make_state(config, inputs.network, feed, hardware, Ranks())
        schedule = Schedule(lambda step: 1e-6)  # The rate stays near 0, so this cannot diverge.

        def steps() -> Iterable[int]:
            for epoch in count():
                for parts in feed.epoch(0, 0):
                    train_step(state, schedule, epoch, parts, feed.batch_size).item()
                    yield feed.batch_size

        work = iter(steps())
        for _ in range(_WARM_UP_STEPS):
            next(work)
        start = time.perf_counter() - began
        training = each_takes(work, seconds / 2, warm_up=0) * len(feed.loader.store) / len(store)

        backend = TorchBackend(inputs.forward(state.result), InferenceOptions(config.trainer, hardware))
        tiles = math.prod(store.sizes[0]) / math.prod(feed.loader.size)
        batch = max(1, min(len(store), int(backend.batch_size(feed.loader.size) / tiles)))
        rows = store.catalog.kind.typical_rows(store, batch)
        validation = Validator(config, inputs, store, rows, Ranks())

        def scoring(score: Callable[[], object]) -> float:
            return each_takes((len(rows) for _ in iter(score, None)), seconds / 4)

        every = config.trainer.validate_every
        between = scoring(lambda: validation.between_epochs(state.result, every - 1)) if every < _SELDOM else 0
        final = scoring(lambda: validation.final(state.result, sink=lambda held_out: None))
    return Speed(start, training, between, final, inputs.feature_seconds / len(store))
