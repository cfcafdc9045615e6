"""A setting that is typed takes effect, or is named in a warning or an error."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.keys import settings as keys_of
from cloudseg.pipeline import planned
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, scene, train
from tests.helpers import rows_of, same_weights, slow, slow_encode

SAMPLES = {
    **{"labels": "other.csv", "images": "set/test_images", "masks": "set/test_images", "test_images": "set/images"},
    **{"sample": "other.csv", "folds_file": "folds.csv", "validation": "val", "pattern": "'*.jpg'"},
    **{"id_column": "nothing", "class_column": "nothing", "rle_column": "nothing", "group_column": "patient"},
    **{"group_pattern": "'x(.*)'", "id_pattern": "'x(\\d)x'", "classes": "[thing]", "order": "rows"},
    **{"label_size": "64x64", "submission_size": "16x16", "known_bad": "[nothing.png]"},
    **{"values": "'{77:thing}'", "ignore": "77", "bands": "[0,0,1]", "window": "[10,100]", "frames": "3"},
    **{"frame_target": "last", "rle_base": "0", "rle_relative": "true", "rle_empty": "'-1'", "columns": "[a,b]"},
    **{"submission_columns": "[id,runs]", "extra": "nothing", "pseudo": "nothing", "pseudo_labels": "confident"},
    **{"pseudo_keep": "0.3", "demo_images": "9", "demo_size": "20x30", "source": "nothing.Here"},
    **{"format": "coco", "empty_images": "set/test_images", "test": "other", "class_from": "folder"},
    **{"rename": "'{a:b}'", "fill_boxes": "true", "line_width": "3", "rle_form": "json", "spacing": "a:mm"},
    **{"volumes": "true", "voxel_size": "1x1x1mm", "band_files": "[red]", "band_frame": "1", "mask_file": "truth"},
    **{
        "valid_file": "area.png",
        "scenes": "true",
        "regions": "true",
        "block": "16",
        "margin": "3",
        "skip_blank": "false",
        "label_grid": "voxels",
        "submission_zip": "true",
    },
}
ALWAYS_FOLLOWED = {"root", "name", "note", "kaggle", "search", "places", "headers"}
"""These choose a preset's data or label its runs."""
FOR_ODD_FILES = {"skip_bad", "unlisted", "trust_long_cells", "orientation", "groups", "image_array", "mask_array"}
"""These say what to do with odd files, should there be any."""


def as_table():
    shutil.rmtree("set/masks")
    rows = "".join(f"{number}.png,{slow_encode(scene(number)[1])}\n" for number in range(8))
    Path("set/train.csv").write_text("ImageId,EncodedPixels\n" + rows)


def as_paths():
    Path("set/train.csv").write_text("image,mask\n" + "".join(f"images/{n}.png,masks/{n}.png\n" for n in range(8)))


def as_arrays():
    images, masks = map(np.array, zip(*map(scene, range(10))))
    for name, array in [("images", images[:8]), ("masks", masks[:8, None]), ("test_images", images[8:])]:
        shutil.move(f"set/{name}", f"{name}-files")
        np.save(f"set/{name}.npy", array)


def test_every_data_key_is_tried():
    assert set(keys_of(DataConfig())) == {*SAMPLES, *ALWAYS_FOLLOWED, *FOR_ODD_FILES}


@pytest.mark.parametrize(
    "layout", [lambda: None, slow(as_table), slow(as_paths), slow(as_arrays)], ids=["masks", "table", "paths", "arrays"]
)
def test_every_data_key_takes_effect_or_is_named(layout):
    draw()
    layout()
    plain = train("trainer.epochs=1")
    silent = []
    for key, value in SAMPLES.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                run = train("trainer.epochs=1", f"data.{key}={value}", "output=typed")
            except CloudsegError:
                continue
        same = (
            run.catalog.digest == plain.catalog.digest
            and np.array_equal(run.folds, plain.folds)
            and same_weights(run, plain)
        )
        said = any(key in str(each.message) for each in caught)
        has_empty_rows = any(not row[-1] for row in rows_of(plain.submission))
        if (
            same
            and not said
            and run.submission.read_text() == plain.submission.read_text()
            and (key != "rle_empty" or has_empty_rows)
        ):
            silent.append(key)
    assert not silent


@pytest.mark.parametrize("setting", ["tiles.size=16x16", "cache.quality=50", "loss.gamma=3", "predict.vflip=false"])
def test_a_key_that_another_leaves_without_effect_is_named(setting):
    with pytest.warns(CloudsegWarning, match=f"{setting.partition('=')[0]} has no effect"):
        planned(["data=demo", setting])


def test_a_time_limit_must_be_finite():
    with pytest.raises(CloudsegError, match="max_minutes"):
        planned(["data=demo", "trainer.epochs=auto", "trainer.max_minutes=inf"])


def test_known_bad_excuses_only_the_image_that_it_names():
    draw(test=0)
    as_table()
    table = Path("set/train.csv")
    lines = table.read_text().splitlines()
    table.write_text("\n".join([*lines[:2], "99.png,1 1", *lines[2:]]))
    for name in ("3", "9", "val/99.png"):
        with pytest.raises(CloudsegError, match="99.png"):
            train(f"data.known_bad=[{name}]")
    with pytest.warns(CloudsegWarning, match="99.png"):
        train("data.known_bad=[99]", "trainer.epochs=1")
    with pytest.raises(CloudsegError, match="99.png"):
        train()
