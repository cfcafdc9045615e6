"""Thread pools. OpenCV, NumPy and hashlib release the GIL, so threads are enough."""

import importlib
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

import cv2

T = TypeVar("T")
R = TypeVar("R")

MANY_PIXELS = 20_000_000


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """This process's share of the cores: launchers set LOCAL_WORLD_SIZE to the processes on the machine."""
    return max(1, all_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def few_cores() -> int:
    """A thread count for work made of many short calls, where more threads would only queue for the GIL."""
    return min(cores(), 4)


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], threads: int | None = None, ahead: int | None = None
) -> Iterator[R]:
    """`map` on threads, in order, and at most `ahead` items in front of the reader so that memory stays flat."""
    cv2.setNumThreads(1)  # OpenCV's own pool would fight ours for the same cores.
    threads = threads or cores()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="cloudseg")
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 4 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def batched_map(function: Callable[[T], R], items: Sequence[T], batch: int = 16) -> Iterator[R]:
    """`parallel_map` for calls so short that handing each to a thread would cost as much."""
    starts = range(0, len(items), batch)
    return chain.from_iterable(parallel_map(lambda start: list(map(function, items[start : start + batch])), starts))


def bounded_map(function: Callable[[T], R], items: Iterable[T], pixels: int, threads: int | None = None) -> Iterator[R]:
    """`parallel_map` for items of up to so many pixels. Volumes so large that memory is the limit go one at a time."""
    return map(function, items) if pixels > MANY_PIXELS else parallel_map(function, items, threads)


def branches(items: Iterable[T], count: int) -> list[Iterator[T]]:
    """`itertools.tee`, but an item is let go once every branch has had it. `tee` keeps them in blocks of 57."""
    source = iter(items)
    queues: list[deque[T]] = [deque() for _ in range(count)]

    def branch(queue: deque[T]) -> Iterator[T]:
        while True:
            for item in islice(source, 0 if queue else 1):
                for each in queues:
                    each.append(item)
            if not queue:
                return
            yield queue.popleft()

    return list(map(branch, queues))


@contextmanager
def importing(module: str) -> Iterator[Callable[[], object]]:
    """Import a module on another thread while the body runs, which is given a way to wait for it.

    An error in the module is left for the real `import` to raise.
    """
    usual = sys.getswitchinterval()
    # Importing holds the GIL. A thread that comes back from OpenCV would wait 5 ms for it, after every call.
    sys.setswitchinterval(2e-4)
    try:
        with ThreadPoolExecutor(1, thread_name_prefix="cloudseg") as pool:
            yield pool.submit(importlib.import_module, module).exception
    finally:
        sys.setswitchinterval(usual)
