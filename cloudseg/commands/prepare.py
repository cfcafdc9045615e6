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
            source = source.for_training(config.tiles) if split == "train" else source
            cache = config.cache if split == "train" else cache_for_test(source, tiers, config.cache, read_again=True)
            for store in stores_for(source, tiers, cache):
                reading = reading or store.catalog.reading
                place = getattr(store, "path", "read in place, with no store")
                say(f"{split}: {counted(len(store), store.catalog.noun)} at {store.tier}: {place}")
