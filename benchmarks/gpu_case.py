"""One process of `make gpu-check`: a cloudseg command, on a GPU that is made to be like one of Kaggle's T4s.

Usage: python -m benchmarks.gpu_case alone|gloo|nccl ARGUMENT...
"""

import sys
from unittest import mock

import torch
import torch.distributed as dist

from cloudseg.cli.main import execute
from cloudseg.runtime.ranks import Ranks

T4_BYTES = 15 * 2**30


def _one_rank_in_a_group(*_: object) -> Ranks:
    """cloudseg gives a lone rank no group. With one, every step goes through DDP and NCCL."""
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo", "env://")
    return Ranks(host_group=dist.new_group(backend="gloo"))


def main(ranks: str, *arguments: str) -> int:
    if torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(min(1, T4_BYTES / torch.cuda.get_device_properties(0).total_memory))
    if ranks == "gloo":  # NCCL refuses two ranks on one device.
        mock.patch.object(dist, "is_nccl_available", lambda: False).start()
    if ranks == "nccl":
        mock.patch.object(Ranks, "join_torchrun", _one_rank_in_a_group).start()
    return execute(list(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
