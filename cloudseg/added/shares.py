"""The data that an arm trains on and never holds out, and each fold's share of it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

from cloudseg.added.alike import with_classes_of
from cloudseg.added.leaks import Origin
from cloudseg.added.pseudo_labels import check_teacher, pseudo_labels
from cloudseg.added.training_data import TrainingData, extra_data
from cloudseg.config.contents import Contents
from cloudseg.config.data_schema import DataConfig
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.groups.folds import grouped_by
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.groups.search import related_between
from cloudseg.data.groups.traces import Traces
from cloudseg.data.inspection.odd_images import odd_values_in
from cloudseg.data.inspection.profile import ImageProfile, Oddities
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size
from cloudseg.loading.training import training_items
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import REMAKE
from cloudseg.runs.folder import RunFolder
from cloudseg.runs.run import Run
from cloudseg.runs.seen import record
from cloudseg.runtime.hardware import release_gpu
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted, some, warn
from cloudseg.system.files import is_whole, locked


@dataclass
class AddedData:
    """`data.extra` and `data.pseudo`, for an arm whose own images are `own`."""

    config: Config
    stores: Stores
    data: TrainingData
    own: Catalog
    holdout: Holdout
    traces: Traces

    @cached_property
    def teacher(self) -> Run | None:
        return Run(self.config.data.pseudo) if self.config.data.pseudo else None

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """The runs that the arm builds on, by the key that names each."""
        start = self.config.model.init_from
        runs = {"model.init_from": Run(start) if start else None, "data.pseudo": self.teacher}
        return {key: Origin(key, run) for key, run in runs.items() if run}

    @cached_property
    def extra(self) -> list[Catalog]:
        """The catalogs of `data.extra`, with their classes numbered as the arm's own are."""
        catalogs = []
        for folder, store in zip(self.config.data.extra or (), self.data.added):
            for note in store.catalog.notes:
                say(f"data.extra: {note}")
            for message in store.catalog.warnings:
                warn(message)
            catalogs.append(with_classes_of(self.own, store.catalog, folder, "data.extra", "data.root"))
        return catalogs

    @property
    def names(self) -> list[str]:
        extra = [f"data.extra ({folder})" for folder in self.config.data.extra or ()]
        return [*extra, f"data.pseudo ({self.teacher.path})"] if self.teacher else extra

    def check(self, folds: list[Fold]) -> None:
        """Refuse what cannot be trained on along with the arm's own images, or would leak into these folds."""
        own = self.data.own
        _warn_of_unused_settings(self.config.data)
        for name, store in zip(self.names, self.data.added):
            if store.channels != own.channels:
                raise CloudsegError(
                    f"{name}: its images have {store.channels} channels, and those of data.root have {own.channels}. "
                    "Choose the same ones in both with data.bands."
                )
            if self.config.tiles.mode == "none" and len({*_item_sizes(self.config, own, store)}) > 1:
                raise CloudsegError(f"{name}: its images differ in size from those of data.root. Choose resize=HxW.")
        profile, oddities = ImageProfile.of(self.own, self.config.data), Oddities(self.config.predict.any_values)
        for folder, store in zip(self.config.data.extra or (), self.data.added):
            labels = self.stores.layout(extra_data(self.config.data, folder, self.stores)).labels
            if self.own.reading.window:  # Without one, each data set is scaled by itself.
                images = partial(labels.open_images, FileHashes(None), self.own.reading)
                for file, found in odd_values_in(store, images, profile, store.catalog.reading):
                    oddities.tell(file, found)
        if self.teacher:
            check_teacher(self.teacher, self.own)
        for origin, fold in product(self.origins.values(), folds):
            origin.check(fold, self.config, self.traces, self.holdout)

    @property
    def hashes(self) -> Contents:
        """What the two keys point to, for the run's hash. Groups count, since they decide what is left out."""

        def groups(catalog: Catalog) -> list[str | None]:
            return [entry.group for entry in grouped_by(self.config.data.group_pattern, catalog).entries]

        extra = pseudo = None
        if self.extra:
            parts = [(each.digest, each.objects_digest, each.reading.choices, groups(each)) for each in self.extra]
            extra = digest_of([parts, groups(self.own), self.config.data.groups])[:10]
        if self.teacher:  # Its rule, and so the labels, change as it finishes more folds.
            test = self.data.added[-1].catalog
            finished = [fold.seed for fold in self.teacher.folder.finished], self.teacher.folder.cuts
            labels = digest_of([finished, test.digest, groups(test), groups(self.own), self.config.data.groups])
            pseudo = f"{self.teacher.identity.hash[:10]}-{labels[:8]}"
        return Contents(extra=extra, pseudo=pseudo)

    def write(self, run: RunFolder, folds: list[Fold]) -> None:
        """Record each fold's images and labels in the run. What is there stays, so that a resume is exact."""
        for fold in folds:
            for number in range(len(self.data.added)):
                path = run.added(fold, number)
                with locked(path):
                    if not (path.exists() and is_whole(partial(Catalog.load, path, REMAKE))):
                        self._share(number, fold).save(path)
            if self.data.added or self.config.model.init_from:
                record(run.seen(fold), partial(self._other_seen, run, fold))
        record(run.seen(), lambda: self.traces, run.catalog)
        if self.config.data.pseudo:
            release_gpu()

    @cached_property
    def _added_traces(self) -> list[Traces]:
        sources = self.data.sources(self.config, self.stores)
        return [
            self.stores.traces(config, store, split, self.own.reading)
            for (config, split), store in zip(sources, self.data.added)
        ]

    @cached_property
    def _relatives(self) -> list[list[dict[int, str]]]:
        """For each image of each added data set, its relatives among the arm's own."""
        cache, groups = self.config.cache.folder, self.config.data.groups
        return [related_between(each, self.traces, cache, groups) for each in self._added_traces]

    def _other_seen(self, run: RunFolder, fold: Fold) -> Traces:
        """What a fold's model learns from, directly or through other models, besides the arm's own images."""
        parts = [part for origin in self.origins.values() for part in origin.seen(fold)]
        for number, (store, traces) in enumerate(zip(self.data.added, self._added_traces[: len(self.extra)])):
            kept = set(Catalog.load(run.added(fold, number), REMAKE).ids)
            parts.append(traces.where([name in kept for name in store.ids]))
        return Traces.join(parts).without(self.traces.where(self.holdout.trained_on(fold.number)))

    def _share(self, number: int, fold: Fold) -> Catalog:
        """One data set's images and labels for a fold, less the relatives of what it holds out."""
        store = self.data.added[number]
        if self.teacher and number == len(self.extra):
            labelled = pseudo_labels(self.config, self.teacher, fold, store, self.own, self.stores)
        else:
            labelled = self.extra[number]
        # A relative of one image of a group is taken for a relative of them all.
        units = self.own.units
        held_out = set(units[~self.holdout.trained_on(fold.number)].tolist())
        copies = {
            name: f"{name} = {self.own.ids[row]}"
            for name, rows in zip(store.ids, self._relatives[number] if held_out else ())
            for row in rows
            if units[row] in held_out
        }
        kept = labelled.take(row for row, name in enumerate(labelled.ids) if name not in copies)
        left_out = [copies[name] for name in labelled.ids if name in copies]
        why = f"; left out {len(left_out):,} that are related to a held-out image ({some(left_out, 3)})"
        say(f"fold {fold}: {self.names[number]} adds {counted(len(kept), 'image')}{why if left_out else ''}")
        return replace(kept, skipped=left_out)


def _warn_of_unused_settings(data: DataConfig) -> None:
    default = DataConfig()
    changed = [key for key in ("pseudo_labels", "pseudo_keep") if getattr(data, key) != getattr(default, key)]
    if changed and not data.pseudo:
        warn(f"data.{changed[0]} has no effect without a teacher. Add data.pseudo=RUN.")
    elif changed == ["pseudo_keep"]:
        warn("data.pseudo_keep has no effect on soft labels, which every image gets. Add data.pseudo_labels=confident.")


def _item_sizes(config: Config, *stores: Store) -> list[Size]:
    return [size for store in stores for size in training_items(config, store).sizes]
