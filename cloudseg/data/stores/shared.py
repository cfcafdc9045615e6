"""The stores of one command, which its arms share."""

from collections.abc import Callable, Iterable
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

T = TypeVar("T")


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
        self.opened: dict[tuple[int, str], Store | Exception] = {}
        """What `open_all` found, by the arm's identity and the split."""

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

    def open_all(self) -> None:
        """Open every arm's stores now. An error is kept, and raised when that store is asked for."""
        for config in self.arms:
            split = "train"
            try:
                self.opened[id(config), split] = self(config, split)
                split = "test"
                if config.predict.submit and self.layout(config.data).has_test_images:
                    self.opened[id(config), split] = self(config, split)
            except Exception as error:
                self.opened[id(config), split] = error

    def __call__(self, config: Config, split: str = "train", reading: Reading | None = None) -> Store:
        """`reading` is how to read test images if the training data is not here, or images that are added to it."""
        found = self.opened.get((id(config), split))
        if isinstance(found, Exception):
            raise found
        if found is not None:
            return found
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
            cache = cache_for_test(source, [config.tier], cache, read_again)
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
