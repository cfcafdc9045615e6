"""The Budget: the work that fits the time limit, and the images that it has to cover."""

from typing import NamedTuple

from cloudseg.geometry.resize import Size
from cloudseg.planning.machine import Machine

_OVERHEAD = 20
"""Seconds for starting, reading the data and scoring."""


class Budget(NamedTuple):
    machine: Machine
    minutes: float
    held_out: int
    """The images in one fold."""
    test: int
    """How many more images are predicted."""
    folds: int
    """How many could be trained."""

    @property
    def flops(self) -> float:
        return self.machine.flops * max(60 * self.minutes - _OVERHEAD, 15 * self.minutes)


def scaled(size: Size, scale: float, multiple: int) -> Size:
    height, width = (multiple * max(1, round(length * scale / multiple)) for length in size)
    return height, width
