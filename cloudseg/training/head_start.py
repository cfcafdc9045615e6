"""`trainer.head_start`: a fold's first steps, on a few of its images. They are what a trial of `experiment=auto` runs.

They follow from the settings alone. So a fold takes over the weights of a trial that has just run, and any other fold
or command gets the same by training them again.
"""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cloudseg.config.keys import settings
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.stores.store import Store
from cloudseg.models.network import Network
from cloudseg.models.weights import State, on_host
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.system.digests import digest_of
from cloudseg.training.feed import Feed
from cloudseg.training.inputs import Inputs, inputs_for
from cloudseg.training.loop import train_step
from cloudseg.training.optimizers import hold
from cloudseg.training.state import Schedule, make_state

_ENDLESS = 10**6
_WARM_UP_STEPS = 10
_CROPS = 16
"""From each image, in an epoch."""
_EMA = 0.9
"""The rate never falls, so that a trial can end at any step. A short average of the weights does what a fall would."""

_kept: dict[str, State] = {}


def sides_of(catalog: Catalog) -> np.ndarray:
    """For each image, whether it may judge a trial. Those are a quarter of the groups, and no head start sees them."""
    units, has_mask = catalog.units, catalog.has_mask
    order = np.random.default_rng(0).permutation(units.max() + 1)
    order = order[np.argsort(~np.isin(order, units[has_mask]), kind="stable")]
    return np.isin(units, order[1::4])


def drawn_from(catalog: Catalog, allowed: np.ndarray, count: int) -> list[int]:
    """Up to `count` allowed rows, from as many groups as can be. Two thirds of any first few have a mask."""
    rows = np.random.default_rng(0).permutation(len(catalog))
    rows = rows[allowed[rows]]
    seen = defaultdict[tuple[int, bool], Iterator[int]](itertools.count)
    repeats = [next(seen[each]) for each in zip(catalog.units[rows], catalog.has_mask[rows])]
    rows = rows[np.argsort(repeats, kind="stable")]
    has_mask = catalog.has_mask[rows]
    share = max(has_mask.mean(), 2 / 3) if len(rows) else 1
    turns = np.where(has_mask, has_mask.cumsum() * (1 - share), (~has_mask).cumsum() * share)
    return list(rows[np.argsort(turns, kind="stable")][:count].tolist())


def rows_for(catalog: Catalog, trained_on: np.ndarray, count: int) -> list[int]:
    """The images of a head start, among those that the fold is `trained_on`."""
    allowed = trained_on & ~sides_of(catalog)
    return drawn_from(catalog, allowed if allowed.any() else trained_on, count)


def for_head_start(config: Config) -> Config:
    """Without all that is planned from a trial's result. It has no flips, so that those can be judged."""
    trainer = replace(
        config.trainer,
        epochs=_ENDLESS,
        epoch_steps=None,
        schedule="hold",
        schedule_args={},
        sharp_finish=0.0,
        final_stretch=0.0,
        self_training=0,
        head_start=0,
        head_start_images=1,
        ema=_EMA,
        compile=False,
    )
    tiles = replace(config.tiles, per_image=_CROPS) if config.tiles.mode == "random" else config.tiles
    augment = replace(config.augment, hflip=0.0, vflip=0.0, dflip=0.0, turn=0.0)
    return replace(config, trainer=trainer, tiles=tiles, augment=augment)


def identity_of(config: Config) -> str:
    """A hash of the settings that shape a head start's steps."""
    own = settings(for_head_start(config))
    return digest_of({name: each.value for name, each in own.items() if each.hashed and not each.after_training})


class HeadStart:
    """Trains on the images of `part`, a step at a time. `inputs` are made with the settings of `for_head_start`."""

    def __init__(self, config: Config, inputs: Inputs, part: Store, fold: Fold) -> None:
        self.config, self.part, self.fold = for_head_start(config), part, fold
        self.feed = Feed(inputs.loader(part, fold.seed), self.config.trainer, Ranks())
        self.state = make_state(self.config, inputs.network, self.feed, inputs.hardware, Ranks())
        self.done = 0

    def steps(self) -> Iterator[int]:
        """Make one more step for each item that is taken."""
        feed = self.feed
        schedule = Schedule(
            partial(hold, steps=_ENDLESS, warmup_steps=_WARM_UP_STEPS), (self.config.seed, self.fold.seed)
        )
        for epoch in itertools.count(self.done // feed.steps):
            for parts in feed.epoch(epoch, self.done):
                train_step(self.state, schedule, self.done, parts, feed.batch_size)
                self.done += 1
                yield self.done

    def keep(self) -> None:
        """Leave the weights for the fold that has these settings."""
        _kept.clear()
        _kept[_key(self.config, self.done, self.part, self.fold, self.state.network)] = on_host(self.state.result)


def _key(config: Config, steps: int, part: Store, fold: Fold, network: Network) -> str:
    return digest_of([identity_of(config), steps, part.ids, part.catalog.digest, fold.seed, network.normalisation])


def head_start_weights(config: Config, whole: Network, part: Store, fold: Fold, hardware: Hardware) -> State:
    """The weights of the trained part of a new network after its head start."""
    steps = config.trainer.head_start
    if kept := _kept.pop(_key(config, steps, part, fold, whole), None):
        return kept
    start = HeadStart(config, inputs_for(for_head_start(config), copy.deepcopy(whole), part, hardware), part, fold)
    next(done for done in start.steps() if done == steps)
    start.state.check_finite()
    return on_host(start.state.result)
