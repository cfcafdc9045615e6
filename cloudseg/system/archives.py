"""Writing a folder's worth of files as one zip file."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cloudseg.system.files import replacing, writing


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


@contextmanager
def as_folder(out: Path) -> Iterator[Path]:
    """Gives the folder to write into. For a zip it is a temporary one, whose visible files are packed on success."""
    if not is_zip(out):
        yield out
        return
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=".", dir=out.parent)
    with temporary as name:
        yield (folder := Path(name))
        with replacing(out) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(each for each in folder.rglob("[!.]*") if each.is_file()):
                archive.write(path, path.relative_to(folder))
