"""Tiers by scale and by pixel spacing, from the files to a prediction."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import cloudseg
from cloudseg.data.formats.images import read_header
from cloudseg.geometry.resize import Tier
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import scene, train, write

TILES = "tiles=grid", "tiles.size=16x16"
SIZES = "PhysicalSizeX", "PhysicalSizeY"


@pytest.mark.parametrize(
    ("options", "metres"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}}, (0.5e-6, 0.25e-6)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 4, "PhysicalSizeY": 4, "PhysicalSizeXUnit": "nm"}}, (4e-6, 4e-9)),
        ({"imagej": True, "resolution": (1, 1), "metadata": {"unit": "nm", "yunit": "micron"}}, (1e-6, 1e-9)),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, (0.5e-6, 0.25e-6)),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "pixel"}}, None),
        ({"description": "Aperio Image Library\n|AppMag = 20|MPP = 0.499", "metadata": None}, (0.499e-6, 0.499e-6)),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, None),
    ],
)
def test_what_a_tiff_declares(options, metres):
    tifffile.imwrite("a.tif", np.zeros((8, 8), np.uint8), **options)
    assert read_header(Path("a.tif")).spacing == (metres and pytest.approx(metres, rel=1e-6, abs=0))


def test_what_a_dicom_file_declares():
    pydicom = pytest.importorskip("pydicom")
    tags = pydicom.Dataset()
    tags.set_pixel_data(np.zeros((8, 8), np.uint16), "MONOCHROME2", 16)
    for value, metres in [([0.7, 1.4], (0.0007, 0.0014)), (None, None), (0.7, None)]:
        tags.PixelSpacing = value
        tags.save_as("a.dcm")
        assert read_header(Path("a.dcm")).spacing == metres


@pytest.mark.parametrize(
    ("typed", "name", "size"),
    [
        ("0.5x", "0.5x", (50, 30)),
        ("1X", "native", (100, 60)),
        ("2 MM", "2mm", (50, 60)),
        ("2000µm", "2mm", (50, 60)),
        ("0.002m", "2mm", (50, 60)),
        ("20x40", "20x40", (20, 40)),
    ],
)
def test_a_tier_as_it_is_typed(typed, name, size):
    tier = Tier.parse(typed)
    assert (tier.resize, tier.size_for((100, 60), (0.001, 0.002))) == (name, size)
    assert Tier.parse(tier.resize) == tier


@pytest.mark.parametrize("typed", ["0x", "0.5", "-1x", "3 feet", "x", "1e9x"])
def test_other_text_is_refused(typed):
    with pytest.raises(CloudsegError, match="a scale as 0.5x"):
        Tier.parse(typed)


def enlarged(pixels, factor):
    return pixels.repeat(factor, 0).repeat(factor, 1)


def draw_at_two_spacings(in_a_table=False):
    """Odd images have twice the pixels for the same scene."""
    rows = {"train": [], "test": []}
    for number in range(10):
        split, factor = "train" if number < 8 else "test", 1 + number % 2
        image, mask = (enlarged(each, factor) for each in scene(number))
        declared = {} if in_a_table else {"ome": True, "metadata": dict.fromkeys(SIZES, 1 / factor)}
        write(f"set/{'images' if number < 8 else 'test_images'}/{number}.tif", image, **declared)
        if number < 8:
            write(f"set/masks/{number}.png", 255 * mask)
        rows[split].append(f"{number};{str(1 / factor).replace('.', ',')}\n")
    for split in rows if in_a_table else ():
        Path(f"set/{split}_meta.csv").write_text("Scanners\n\nID;Pixel Size\n" + "".join(rows[split]))


@pytest.mark.parametrize("in_a_table", [False, True])
@pytest.mark.sampled(2)
def test_every_image_reaches_the_model_at_one_spacing(in_a_table, command):
    draw_at_two_spacings(in_a_table)
    column = {"spacing": "pixel_size:um"} if in_a_table else {}
    store = cloudseg.prepare("set", resize="1um", cache_dir="cache", **column)
    for name, (image, masks) in zip(store.ids, store):
        picture, mask = scene(int(Path(name).stem))
        assert np.array_equal(image, picture)
        assert np.array_equal(masks[0], mask)

    run = train("resize=1um", "trainer.epochs=12", *(f"data.{key}={value}" for key, value in column.items()))
    command("pack", str(run.path), "--out", "pack")
    for model in (cloudseg.load(run), cloudseg.load("pack", trust_code=True)):
        mask = model.predict("set/test_images/9.tif")[0]
        assert mask.shape == (64, 64)
        assert (mask == enlarged(scene(9)[1], 2)).mean() > 0.95
    written = dict(row.split(",") for row in run.submission.read_text().splitlines()[1:])
    assert np.array_equal(cloudseg.rle2mask(written["9.tif"], (64, 64)), mask)


def test_a_changed_table_gives_another_store_and_run():
    draw_at_two_spacings(in_a_table=True)
    given = "resize=1um", "data.spacing=pixel_size:um", "trainer.epochs=1", *TILES
    first = train(*given)
    table = Path("set/train_meta.csv")
    table.write_text(table.read_text().replace("0;1,0", "0;2"))
    assert train(*given).path != first.path
    assert cloudseg.prepare("set", resize="1um", cache_dir="cache", spacing="pixel_size:um").sizes[0] == (64, 64)
    table.write_text(table.read_text().replace("0;2", "0;wide"))
    with pytest.raises(CloudsegError, match=r"train_meta.csv, line 4 \(0\)"):
        train(*given)


def test_the_table_s_column_of_ids_can_be_named(recwarn):
    draw_at_two_spacings(in_a_table=True)
    for table in Path("set").glob("*_meta.csv"):
        table.write_text(table.read_text().replace("ID;", "Slide;"))
    given = {"resize": "1um", "cache_dir": "cache", "spacing": "pixel_size:um"}
    with pytest.raises(CloudsegError, match="not known"):
        cloudseg.prepare("set", **given)
    recwarn.clear()
    assert {tuple(size) for size in cloudseg.prepare("set", id_column="slide", **given).sizes} == {(32, 32)}
    assert not recwarn.list


def test_an_unknown_spacing_is_refused_in_training_and_named_in_prediction():
    draw_at_two_spacings()
    model = cloudseg.load(train("resize=1um", "trainer.epochs=1"))
    with pytest.warns(CloudsegWarning, match="no known pixel spacing"):
        model.predict(scene(0)[0])
    write("set/images/3.tif", enlarged(scene(3)[0], 2))
    with pytest.raises(CloudsegError, match=r"not known \(3.tif\).*data.spacing"):
        train("resize=1um")


def test_a_wrong_unit_is_refused_before_any_work():
    draw_at_two_spacings()
    with pytest.raises(CloudsegError, match="Check the number and its unit"):
        train("resize=1nm")


def test_a_scale_keeps_each_images_shape():
    draw_at_two_spacings()
    run = train("resize=0.5x", "trainer.epochs=1", *TILES)
    assert set(cloudseg.prepare("set", resize="0.5x", cache_dir="cache").sizes) == {(16, 16), (32, 32)}
    assert cloudseg.load(run).predict(np.zeros((50, 90, 3), np.uint8)).shape == (1, 50, 90)
