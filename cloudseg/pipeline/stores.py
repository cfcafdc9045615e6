"""The stores of one command, which its arms share."""

from collections.abc import Iterable

from cloudseg.config.schema import CacheConfig, Config, DataConfig
from cloudseg.data.formats.reading import Reading
from cloudseg.data.sources.base import Source
from cloudseg.data.sources.opening import has_test_images, open_source
from cloudseg.data.stores.placement import cache_for_test
from cloudseg.data.stores.prepare import check_decodes, store_for
from cloudseg.data.stores.store import Store


class Stores:
    """Opens stores for one command. Arms share its sources, so a sweep parses and decodes its data once."""

    def __init__(self, arms: Iterable[Config] = ()) -> None:
        self.arms = list(arms)
        self.sources: list[tuple[object, Source]] = []
        self.opened: dict[tuple[int, str], Store | Exception] = {}
        """What `open_all` found, by the arm's identity and the split."""

    def open_all(self) -> None:
        """Open every arm's stores now. An error is kept, and raised when that store is asked for."""
        for config in self.arms:
            split = "train"
            try:
                self.opened[id(config), split] = self(config, split)
                split = "test"
                if config.predict.submit and has_test_images(config.data):
                    self.opened[id(config), split] = self(config, split)
            except Exception as error:
                self.opened[id(config), split] = error

    def __call__(self, config: Config, split: str = "train", reading: Reading | None = None) -> Store:
        """`reading` is for test images: that of the run that will predict them, if its training data is not here."""
        found = self.opened.get((id(config), split))
        if isinstance(found, Exception):
            raise found
        if found is not None:
            return found
        if split == "test" and not reading:
            reading = self(config).catalog.reading
        source = self._source(config.data, split, config.cache, reading)
        alike = [arm.tier for arm in self.arms if _decoding(arm) == _decoding(config)]
        cache = config.cache
        if split == "test":
            read_again = len(self.arms) > 1 or bool(config.backbone.stored)
            cache = cache_for_test(source, [config.tier], cache, read_again)
            if cache.format == "none" and self.arms:  # Better to hear of a bad image now than after the training.
                check_decodes(source, cache)
        return store_for(source, config.tier, cache, along_with=alike)

    def _source(self, data: DataConfig, split: str, cache: CacheConfig, reading: Reading | None) -> Source:
        wanted = data, split, cache, reading
        source = next((source for key, source in self.sources if key == wanted), None)
        if source is None:
            source = open_source(data, split, cache.folder, reading)
            self.sources.append((wanted, source))
        return source


def _decoding(config: Config) -> object:
    """What arms must agree on to share a decode. `dct` has a cheaper one of its own, which its cost should show."""
    return config.data, config.cache, config.downsample == "dct"
