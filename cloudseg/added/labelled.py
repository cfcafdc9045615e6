"""Reading labelled images that a trained model is to be scored on."""

from dataclasses import replace
from typing import NamedTuple

from cloudseg.added.alike import fitted_to, read_alike, with_classes_of
from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.finding.layout import discover
from cloudseg.data.groups.folds import grouped_by
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.choose_reading import UnknownOrientation
from cloudseg.data.sources.acceptance import accepted
from cloudseg.data.sources.source import open_source
from cloudseg.data.sources.unused_settings import name_unused_data_settings


class Labelled(NamedTuple):
    images: ImageSet
    catalog: Catalog
    data: DataConfig


def read_labelled(data: DataConfig, trained: Catalog, key: str) -> Labelled:
    """The images and their labels, read as those of `trained` were, with the classes numbered as its are.

    Only the way up of turned photos is that of their own labels.

    Messages start with `key`, which named the images.
    """
    labels = discover(data).labels
    data = fitted_to(labels, data)
    as_in_training = "upright" if trained.reading.upright else data.orientation
    data = data if "orientation" in data.typed else replace(data, orientation="auto")

    def read(data: DataConfig) -> Labelled:
        source = trained.reading.kind.opened_to_score(open_source(discover(data), "train", None, trained.reading))
        catalog = accepted(source, source.catalog, [])
        name_unused_data_settings(source, lambda: catalog)
        return Labelled(source.images, catalog, data)

    try:
        found = read_alike(data, labels, trained, read)
    except UnknownOrientation:
        found = read_alike(replace(data, orientation=as_in_training), labels, trained, read)
    catalog = with_classes_of(trained, found.catalog, labels.place, key, "the model")
    return found._replace(catalog=catalog.kind.grouped(catalog, grouped_by(data.group_pattern, catalog.whole_cases)))
