"""The stores of one command, which its arms share."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from threading import Thread
from typing import Any, TypeVar

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.schema import CacheConfig, Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.finding.layout import Discovery, Layout
from cloudseg.data.formats.reading import Reading
from cloudseg.data.groups.traces import Traces, traces_of
from cloudseg.data.sources.recorded import recorded_source
from cloudseg.data.sources.source import Source, open_source
from cloudseg.data.stores.placement import cache_for_test
from cloudseg.data.stores.prepare import check_decodes, store_for
from cloudseg.data.stores.store import Store
from cloudseg.system.errors import CloudsegError, warn

T = TypeVar("T")
MANY_TEST_PIXELS = 10**9
"""These take a few seconds to decode."""


class Stores:
    """Opens stores for one command. Configs share its sources, so a sweep parses and decodes its data once."""

    def __init__(
        self, arms: Iterable[Config] = (), recorded: Catalog | None = None, discover: Discovery | None = None
    ) -> None:
        """`recorded` is the catalog of a run that exists. Its images and labels then stand for the training data."""
        self.arms = list(arms)
        self.recorded = recorded
        self._recorded_source: Source | None = None
        self.discover = discover or Discovery()
        self.layouts: list[Layout] = []
        self.read: list[tuple[object, Any]] = []
        self.opened: dict[tuple[int, str], Future[Store]] = {}
        """What `open_all` found or is finding, by the arm's identity and the split."""
        self.put_off: list[Config] = []
        """The arms whose test images are left for `open_the_rest`."""
        self._has_idle_cores = False

    def for_arms(self, arms: Iterable[Config]) -> "Stores":
        """The stores of these arms. The sources that have been opened so far are shared with them."""
        stores = Stores(arms, self.recorded, self.discover)
        stores.layouts, stores.read = self.layouts, self.read
        return stores

    def layout(self, data: DataConfig) -> Layout:
        """A data set's layout, which is discovered once."""
        data = data.without_added()
        layout = next((each for each in self.layouts if each.data == data), None)
        if layout is None:
            layout = self.discover(data)
            self.layouts.append(layout)
        return layout

    def open_all(self, frees_the_cores: Callable[[Config], bool]) -> None:
        """Open every arm's stores now. An error is kept, and raised when that store is asked for.

        Many test images are put off, if the arm's training will leave the cores free to decode them.
        """
        for config in self.arms:
            with suppress(Exception):
                self._keep(config, "train", Future())
                if config.predict.submit and self.layout(config.data).has_test_images:
                    if self._has_many_test_images(config) and frees_the_cores(config):
                        self.put_off.append(config)
                    else:
                        self._keep(config, "test", Future())

    def open_the_rest(self) -> None:
        """Start on the test images that were put off. Whoever asks for their store waits for it."""
        jobs = [(config, self.opened.setdefault((id(config), "test"), Future())) for config in self.put_off]
        self.put_off, self._has_idle_cores = [], bool(jobs)

        def work() -> None:
            for config, future in jobs:
                try:
                    self._keep(config, "test", future)
                except Exception as error:
                    warn(f"{error}\nTraining goes on. Repeat the command once this is mended, to get the submission.")

        if jobs:
            Thread(target=work, name="cloudseg-test-images", daemon=True).start()

    def _keep(self, config: Config, split: str, future: Future[Store]) -> None:
        self.opened[id(config), split] = future
        try:
            future.set_result(self._open(config, split))
        except BaseException as error:
            future.set_exception(error)
            raise

    def _has_many_test_images(self, config: Config) -> bool:
        with suppress(CloudsegError):  # It is met again, and kept, when the store is opened.
            pixels = sum(math.prod(entry.size) for entry in self._test_source(config).catalog.entries)
            return pixels > MANY_TEST_PIXELS and not config.data.skip_bad
        return False

    def test_catalog(self, config: Config) -> Catalog:
        """That of the test store, without decoding images that have been put off."""
        if not any(config.data == each.data for each in self.put_off):
            return self(config, "test").catalog
        in_place = replace(config.cache, format="none", codec="raw")
        return store_for(self._test_source(config), config.tier, in_place).catalog

    def _test_source(self, config: Config) -> Source:
        return self._source(config.data.without_added(), "test", config.cache, self(config).catalog.reading)

    def __call__(self, config: Config, split: str = "train", reading: Reading | None = None) -> Store:
        """`reading` is how to read test images if the training data is not here, or images that are added to it."""
        found = self.opened.get((id(config), split))
        return found.result() if found else self._open(config, split, reading)

    def _open(self, config: Config, split: str, reading: Reading | None = None) -> Store:
        if split == "test" and not reading:
            reading = self(config).catalog.reading
        is_own = split == "train" and not reading
        source = (
            self.source(config) if is_own else self._source(config.data.without_added(), split, config.cache, reading)
        )
        alike = [arm.tier for arm in self.arms if _decoding(arm) == _decoding(config)]
        cache = config.cache
        if split == "test":
            read_again = len(self.arms) > 1 or bool(config.backbone.stored or config.data.pseudo)
            cache = cache_for_test(source, [config.tier], cache, read_again or self._has_idle_cores)
            if cache.format == "none" and self.arms:  # Better to hear of a bad image now than after the training.
                check_decodes(source, cache)
        return store_for(source, config.tier, cache, along_with=alike)

    def source(self, config: Config) -> Source:
        """The source of an arm's own training images."""
        if self.recorded:
            layout = self.layout(config.data)
            self._recorded_source = self._recorded_source or recorded_source(layout, self.recorded, config.cache.folder)
            return self._recorded_source
        return self._source(config.data.without_added(), "train", config.cache, None).for_training(config.tiles)

    def traces(self, config: Config, store: Store, split: str = "train", reading: Reading | None = None) -> Traces:
        """What the search for relatives knows of the images of a store, which these arguments opened."""
        data = config.data.without_added()
        source = self._source(data, split, config.cache, reading) if reading else self.source(config)
        stored = store.overview if store.catalog.kind.is_large else None
        return traces_of(store.catalog, source.images, data, config.cache.folder, stored)

    def _source(self, data: DataConfig, split: str, cache: CacheConfig, reading: Reading | None) -> Source:
        wanted = data, split, cache, reading
        return self.once(wanted, lambda: open_source(self.layout(data), split, cache.folder, reading))

    def once(self, wanted: object, read: Callable[[], T]) -> T:
        """What `read` gives. It is kept for any later request that is equal to this one."""
        found: T | None = next((each for key, each in self.read if key == wanted), None)
        if found is None:
            found = read()
            self.read.append((wanted, found))
        return found


def _decoding(config: Config) -> object:
    """What arms must agree on to share a decode. `dct` has a cheaper one of its own, which its cost should show."""
    return config.data.without_added(), config.cache, config.downsample == "dct"
