"""The contact sheet that `inspect` draws."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cloudseg.data.formats.overlays import fitted, overlay
from cloudseg.data.stores.store import Store
from cloudseg.system.errors import printable
from cloudseg.system.files import replacing

_ROWS = 3
_IGNORED = (128, 128, 128)


def _to_show(store: Store, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A picture, its masks and its ignored pixels."""
    catalog, (pixels, masks) = store.catalog, store[index]
    kind = catalog.kind
    (ignored,) = kind.pictured(catalog, index, store.ignored(index)[None], [""])
    return kind.picture(catalog, index, pixels), kind.pictured(catalog, index, masks), ignored


# A class's name may have letters that the font lacks.
warnings.filterwarnings("ignore", "Glyph .* missing")


def draw_sheet(store: Store, path: Path) -> None:
    """Draw a contact sheet: images as the model will see them, each under its own masks."""
    with_masks = np.flatnonzero(store.catalog.presence.any(axis=1))
    pool = with_masks if len(with_masks) else np.arange(len(store))
    columns = store.catalog.kind.pictures_across
    count = _ROWS * columns
    chosen = pool[:: max(1, len(pool) // count)][:count]
    figure = Figure(figsize=(14, 2.7 * -(-len(chosen) // columns) + 0.5), layout="constrained")
    for place, index in enumerate(chosen, 1):
        axes = figure.add_subplot(-(-len(chosen) // columns), columns, place)
        image, masks, ignored = _to_show(store, index)
        image = np.where(ignored[..., None], image[..., :3] // 2 + _IGNORED[0] // 2, image[..., :3])  # A grey veil.
        axes.imshow(overlay(image, masks, masks, fitted(image.shape[:2], 1600 // columns), store.catalog.colours))
        axes.set_title(printable(store.ids[index][-36:]), fontsize=9, parse_math=False)
        axes.set_axis_off()
    entries = list(zip(map(printable, store.classes[:32]), store.catalog.colours))
    if store.target.ignores:
        entries.append(("ignored", _IGNORED))
    classes, colours = zip(*entries)
    patches = [Patch(color=np.divide(each, 255)) for each in colours]
    legend = figure.legend(patches, classes, loc="outside lower center", ncols=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with replacing(path) as file:
        figure.savefig(file, format="png")
