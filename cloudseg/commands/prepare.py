"""`cloudseg prepare`: build the stores, and train nothing."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from cloudseg.commands.flags import add_overrides, configs_of
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted


def add_flags(parser: ArgumentParser) -> None:
    add_overrides(parser, sweeps=True)


def run(arguments: Namespace) -> None:
    from cloudseg.data.finding.layout import discover
    from cloudseg.data.sources.source import open_source
    from cloudseg.data.stores.placement import cache_for_test
    from cloudseg.data.stores.prepare import stores_for
    from cloudseg.data.stores.shared import is_divided

    for config in configs_of(arguments):
        tiers = [
            replace(config, resize=size).tier for size in (config.tiers if config.resize == "all" else [config.resize])
        ]
        if not tiers:
            raise CloudsegError(f"data={config.data.name} has no tiers. List some, as in tiers=[HxW,HxW].")
        layout = discover(config.data)
        reading = None
        for split in ("train", "test") if layout.has_test_images else ("train",):
            source = open_source(layout, split, config.cache.folder, reading)
            if split == "train" and is_divided(config, layout, source):
                source = source.as_scenes()
            cache = config.cache if split == "train" else cache_for_test(source, tiers, config.cache, read_again=True)
            for store in stores_for(source, tiers, cache):
                reading = store.catalog.reading if store.catalog.has_scenes else reading
                place = getattr(store, "path", "read in place, with no store")
                say(f"{split}: {counted(len(store), store.catalog.noun)} at {store.tier}: {place}")
