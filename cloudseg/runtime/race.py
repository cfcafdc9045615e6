"""Timing some ways of doing one job, once for each machine."""

import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import cv2

from cloudseg.config.schema import CacheConfig
from cloudseg.runtime.onnx_sessions import onnx_runtime
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, reading, write_json
from cloudseg.system.threads import cores

VERSION = 1
_ROUNDS = 3
_WORTH_A_CHANGE = 1.1
"""How much faster than the first way another has to be."""


def fastest_first(job: object, ways: Mapping[str, Callable[[], object]]) -> list[str]:
    """The ways that are clearly faster than the first, in order, and then the first.

    `job` is whatever decides their times, besides the machine. The times are kept in the user's cache folder.
    """
    machine = platform.node(), cv2.getCPUFeaturesLine(), cores(), onnx_runtime().__version__
    path = CacheConfig().folder / "timings" / f"{digest_of([machine, job, list(ways)])[:16]}.json"
    with suppress(CloudsegError), reading(path, ""):
        return _ranked(list(ways), read_json(path, VERSION, "")["seconds"])
    seconds = _timed(ways)
    with suppress(CloudsegError):  # The folder may be read-only.
        write_json(path, VERSION, {"seconds": seconds})
    return _ranked(list(ways), seconds)


def _ranked(names: list[str], seconds: dict[str, float]) -> list[str]:
    usual, *others = names
    faster = [name for name in others if seconds[name] * _WORTH_A_CHANGE < seconds[usual]]
    return [*sorted(faster, key=seconds.__getitem__), usual]


def _timed(ways: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The best of a few rounds, since the first also builds things. They take turns, so a slow spell hits all."""
    seconds = dict.fromkeys(ways, float("inf"))
    for _ in range(_ROUNDS):
        for name, way in ways.items():
            began = time.perf_counter()
            way()
            seconds[name] = min(seconds[name], time.perf_counter() - began)
    return seconds
