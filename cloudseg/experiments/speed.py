"""Measuring how fast a configuration trains and predicts on this machine."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch

from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.stores.batch import InputBatch
from cloudseg.data.stores.store import Store
from cloudseg.geometry.flips import NO_FLIP
from cloudseg.inference.torch_backend import Forward, InferenceOptions, TorchBackend
from cloudseg.models.network import Network
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware, memory_advice
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.speed import Speed
from cloudseg.training.feed import Feed
from cloudseg.training.head_start import identity_of
from cloudseg.training.initial_state import new_network
from cloudseg.training.inputs import Inputs, inputs_for, kind_of_inputs
from cloudseg.training.loop import train_step
from cloudseg.training.state import Schedule, make_state
from cloudseg.training.validation import Validator

WARM_UP_STEPS = 3  # A GPU tunes its kernels in the first, and records its graph in the third.
_FOR_A_SCOUT = 5
"""Seconds of patience. What a scout finds decides the rest of the work, so its answers have to be real ones."""

_known: dict[str, Speed] = {}


def remember_speed(config: Config, speed: Speed) -> None:
    """Spare the run of a plan that has just been timed, on one view, from being timed again."""
    _known.clear()
    _known[identity_of(config)] = speed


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


@dataclass
class TimedForward:
    """Times a network on one view. After `patience` seconds it repeats its last answer, and only counts the pixels.

    So the rest of a large volume's prediction is timed in full, and its network on a few slices.
    """

    forward: Forward
    hardware: Hardware
    patience: float

    def __post_init__(self) -> None:
        self.calls: list[tuple[float, int]] = []
        """The seconds and the pixels of each batch that was predicted."""
        self.pixels = 0
        self.last: dict[tuple[int, ...], tuple[torch.Tensor, torch.Tensor | None]] = {}

    def __call__(self, batch: InputBatch, flips: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        shape = len(batch.records), *batch.size
        self.pixels += math.prod(shape)
        if shape not in self.last or len(self.calls) < 2 or self.spent < self.patience:
            began = time.perf_counter()
            self.last[shape] = self.forward(batch, NO_FLIP)
            self.hardware.synchronize()
            self.calls.append((time.perf_counter() - began, math.prod(shape)))
        maps, head = self.last[shape]
        return maps.clone(), head  # The back end rounds in place.

    @property
    def spent(self) -> float:
        return sum(seconds for seconds, _ in self.calls)

    @property
    def in_full(self) -> float:
        """The seconds for all the pixels. The first batch of each shape is slow, so the fastest one counts."""
        return self.pixels * min((seconds / pixels for seconds, pixels in self.calls), default=0)


def with_scoring(speed: Speed, validation: Validator, network: Network, patience: float) -> Speed:
    """The speed with that of scoring on one view, from about `patience` seconds of the network's work."""
    is_scouting = validation.config.slices.scout > 1

    def timed(score: Callable[[], object]) -> tuple[float, float, float]:
        """The seconds that it took, and for one case those that it would in full, and the network's part of them."""
        usual, began = validation.forward, time.perf_counter()
        clock = TimedForward(usual(network), validation.hardware, _FOR_A_SCOUT if is_scouting else patience / 2)
        validation.forward = lambda network: clock
        score()
        validation.forward, took = usual, time.perf_counter() - began
        return took, (took - clock.spent + clock.in_full) / validation.count, clock.in_full / validation.count

    def plain() -> object:
        return validation.case_scores(validation.segmenter(network, final=False))

    took, prediction, view = timed(lambda: validation.final(network, sink=lambda held_out: None))
    if took < patience / 2:  # What is quick is timed again, with everything loaded.
        took, prediction, view = timed(lambda: validation.final(network, sink=lambda held_out: None))
    plainly = min(timed(plain)[1], prediction) if took < 4 * patience else prediction
    return replace(speed, validation=plainly, prediction=prediction, view=view)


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
        if known := _known.pop(identity_of(config), None):
            return known.with_views(len(config.predict.views))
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
        for _ in range(WARM_UP_STEPS):
            next(work)
        start = time.perf_counter() - began
        training = each_takes(work, seconds / 2, warm_up=0)

        backend = TorchBackend(inputs.forward(state.result), InferenceOptions(config.trainer, hardware))
        tiles = math.prod(store.sizes[0]) / math.prod(feed.loader.size)
        batch = max(1, min(len(store), int(2 * backend.batch_size(feed.loader.size) / tiles)))
        rows = np.asarray(store.catalog.kind.typical_rows(store, batch))
        validation = Validator(config, inputs, store, rows, Ranks())
        speed = Speed(start, training, 0, 0, inputs.feature_seconds / len(store))
        speed = with_scoring(speed, validation, state.result, seconds / 2)
    return speed.with_views(len(config.predict.views))
