"""A data set as a run has recorded it, so that the run can go on whatever has changed in how files are read."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cloudseg.config.data_schema import ALL_SPLITS
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.finding.layout import Layout, discover
from cloudseg.data.formats.reading import Reading
from cloudseg.data.sources.source import Source, open_source
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted, some


def recorded_source(layout: Layout, recorded: Catalog, cache: Path) -> Source:
    """The recorded images and labels. If the files give others today, only the pixels are taken from them."""

    def opened(layout: Layout, reading: Reading | None = None) -> Source:
        return recorded.kind.opened(open_source(layout, "train", cache, reading))

    def contents(catalog: Catalog) -> object:
        return catalog.digest, catalog.objects_digest, catalog.reading

    with suppress(CloudsegError):
        if contents((usual := opened(layout)).catalog) == contents(recorded):
            return usual  # Its stores may exist already.
    source = opened(discover(replace(layout.data, split=ALL_SPLITS, is_recorded=True)), recorded.reading)
    if missing := [entry.id for entry in recorded.entries if _digest(source, entry.id) != entry.digest]:
        raise CloudsegError(
            f"{source.place} lacks {counted(len(missing), recorded.noun)} that the run was trained on, or has others "
            f"under their names ({some(missing, 3)}). Name the original data with data.root=FOLDER."
        )
    source.catalog, source.key = replace(recorded, warnings=[]), digest_of([recorded.digest, str(contents(recorded))])
    return source


def _digest(source: Source, name: str) -> str | None:
    with suppress(KeyError, CloudsegError):
        return source.images.header(name).digest
    return None
