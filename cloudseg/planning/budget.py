"""The Budget: the time that there is for the work, and the images that the work has to cover."""

import math
from typing import NamedTuple

from cloudseg.geometry.resize import Size
from cloudseg.planning.machine import Machine
from cloudseg.runtime.speed import Speed

_OVERHEAD = 20
"""Seconds for starting, reading the data and writing the report."""
_SETTING_UP = 10
"""Seconds more for building the networks of the trial, the run and the submission."""
_TO_STORE, _TO_SCORE = 6e-9, 3e-9
"""Seconds for one pixel of an image, and for one of a class's predicted map."""
SCORING_SHARE = 0.2
"""The most of the time that predicting the held-out and the test cases may take."""
OF_THE_LIMIT = 0.8
"""The share of `predict.max_minutes` that is planned."""
_FOR_THE_NETWORK = 0.6
"""A network's reckoned share of the time to predict a case."""


class Budget(NamedTuple):
    machine: Machine
    minutes: float
    images: int
    held_out: int
    """The images in one fold."""
    test: int
    """How many more images are predicted."""
    test_passes: int
    """How often each of them is."""
    folds: int
    """How many could be trained."""
    pixels: float
    """Of a typical case, at its own size."""
    classes: int
    trained: int = 1
    """How many folds the command asks for."""
    spent: float = 0
    """The seconds of the limit that have gone."""
    slowness: float = 1
    """How many times longer than reckoned a prediction has been found to take."""
    limit: float = math.inf
    """The seconds that `predict.max_minutes` leaves for one case."""

    @property
    def seconds(self) -> float:
        usual = max(60 * self.minutes - _OVERHEAD, 15 * self.minutes)
        return max(min(usual, 60 * self.minutes - self.spent), 0.1 * usual)

    @property
    def for_networks(self) -> float:
        """The seconds that are left once images have been stored and masks drawn. In a short run, those take half."""
        predictions = self.predictions + (self.trained - 1) * self.held_out
        handling = (self.images + self.test) * _TO_STORE + predictions * self.classes * _TO_SCORE
        return max(self.seconds - _SETTING_UP - self.pixels * handling, self.seconds / 2)

    @property
    def flops(self) -> float:
        """The work of a CNN that fits for one fold, on all the devices."""
        return self.machine.flops * self.machine.devices * self.seconds / self.trained

    @property
    def encoded(self) -> int:
        """How many images go through any frozen layers. The output for test images is not stored."""
        return self.images + self.test * self.test_passes

    @property
    def predictions(self) -> int:
        """For one fold."""
        return self.held_out + self.test * self.test_passes

    def scoring(self, speed: Speed, folds: int = 1) -> float:
        """The seconds for so many folds to predict the held-out and the test cases."""
        return folds * self.held_out * speed.prediction + self.test * self.test_passes * speed.test(folds)

    @property
    def flops_to_predict(self) -> float:
        """The work that predicting one case may take."""
        return self.machine.flops * min(
            SCORING_SHARE * self.seconds / self.predictions / self.slowness, self.for_a_view
        )

    @property
    def for_a_view(self) -> float:
        """The seconds that a network may be reckoned to take on one case, under `predict.max_minutes`."""
        return _FOR_THE_NETWORK * OF_THE_LIMIT * self.limit / self.slowness

    def share_of_the_limit(self, speed: Speed, folds: int = 1) -> float:
        """What so many folds take to read and to predict a case, as a share of what is planned for that."""
        seconds = self.pixels * _TO_STORE + max(self.test_passes, 1) * (speed.features + speed.test(folds))
        return seconds / (OF_THE_LIMIT * self.limit)


def scaled(size: Size, scale: float, multiple: int) -> Size:
    height, width = (multiple * max(1, round(length * scale / multiple)) for length in size)
    return height, width
