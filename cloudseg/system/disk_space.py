"""How much may still be written to a folder."""

import os
import shutil
from pathlib import Path

_KAGGLE_LIMIT = 50e9
"""About what a Kaggle notebook may write. Its disk reports over a terabyte, and the notebook dies long before that."""


def free_bytes(folder: Path) -> int:
    """The room that is left for a folder, which need not exist yet."""
    folder = folder.absolute()
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    if "KAGGLE_KERNEL_RUN_TYPE" not in os.environ:
        return free
    used = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return min(free, max(0, int(_KAGGLE_LIMIT) - used))
