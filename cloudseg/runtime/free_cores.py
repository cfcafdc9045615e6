"""Giving way to other programs on a CPU.

torch's threads wait for each other in every operator. So one that must share its core holds up all the others, and
a step is quicker without it. The number of threads changes rounding, so only a run on a time limit does this.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

_SECONDS_BETWEEN_LOOKS = 0.5


class FreeCores:
    """Keeps torch to as many threads as there are cores that no other program uses."""

    def __init__(self) -> None:
        self.most = torch.get_num_threads()
        self.cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        self.looked, self.unused = time.monotonic(), self._seconds_left_to_us()

    def _seconds_left_to_us(self) -> float:
        """The time so far in which our cores were idle or worked for this process."""
        idle = [core.idle + getattr(core, "iowait", 0) for core in psutil.cpu_times(percpu=True)]
        ours = [idle[core] for core in self.cores if core < len(idle)] if self.cores else idle
        return sum(ours) + time.process_time()

    def follow(self) -> None:
        """Call this between steps."""
        if (seconds := time.monotonic() - self.looked) < _SECONDS_BETWEEN_LOOKS:
            return
        before, self.unused, self.looked = self.unused, self._seconds_left_to_us(), self.looked + seconds
        threads = min(self.most, max(1, round((self.unused - before) / seconds)))
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)


@contextmanager
def giving_way() -> Iterator[FreeCores]:
    cores = FreeCores()
    try:
        yield cores
    finally:
        torch.set_num_threads(cores.most)
