"""Hashing a data set's files, and noticing when one changes while it is being read."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cloudseg.system.digests import file_digests, stamp_of
from cloudseg.system.errors import NotTheImagesFault, some


class FileChanged(NotTheImagesFault):
    """A file was written after it was hashed. What was read from it must not be stored under that hash."""


class FileHashes:
    """Hashes files, and remembers each one's state at that moment. `cache` is where known hashes are kept."""

    def __init__(self, cache: Path | None) -> None:
        self.cache = cache
        self.watched: dict[Path, tuple[object, str]] = {}
        """For each file that was hashed, its stamp from just before that, and its hash."""

    def of(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Each file's hash. That of an unreadable file is empty."""
        stamps = {path: stamp_of(path) for path in paths}
        digests = file_digests(paths, self.cache)
        self.watched = {path: (stamps[path], digest) for path, digest in digests.items()} | self.watched
        return digests

    def check_unchanged(self, paths: Iterable[Path] | None = None) -> None:
        """Raise an error if any of these files, or of all that were hashed, has been written since."""
        if changed := [path for path in paths or self.watched if path in self.watched and self._has_changed(path)]:
            raise FileChanged(
                f"{some(changed, 3)} changed while cloudseg was reading the data. Run the same command again, once "
                "nothing is writing there."
            )

    def _has_changed(self, path: Path) -> bool:
        stamp, digest = self.watched[path]
        # A stamp alone proves nothing: a mounted bucket may give a file a new one at any time.
        return stamp_of(path) != stamp and file_digests([path], None)[path] != digest
