"""The messages between a parent and its workers. They travel over a `multiprocessing.connection`."""

from dataclasses import dataclass

from cloudseg.training.fold import Job


@dataclass(frozen=True)
class Train:
    """To a worker: train this fold, as one rank of a group."""

    job: Job
    deadline: float | None
    rank: int
    size: int
    device_index: int
    rendezvous: str
    is_watched: bool
    """Whether the parent shows a bar, and so wants Ticks."""


@dataclass(frozen=True)
class SaveAndStop:
    """To a worker: save a checkpoint after this step, and answer."""


@dataclass(frozen=True)
class Done:
    """From a worker: the fold is finished, or else it was stopped."""

    finished: bool
    signal: int | None


@dataclass(frozen=True)
class Failed:
    """From a worker: the fold raised an error."""

    message: str


@dataclass(frozen=True)
class Exited:
    """About a worker: its process has ended."""

    status: int


Reply = Done | Failed | Exited
