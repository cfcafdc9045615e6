"""Each rule for mask values, on files that are drawn here."""

import re
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import cloudseg
from cloudseg import CloudsegError, prepare
from cloudseg.config.mask_values import values_from
from cloudseg.overrides.compose import expand, to_config
from cloudseg.system.errors import CloudsegWarning
from tests.data.drawn import INDICES, ONE, TWO, areas, draw, painted
from tests.helpers import noise, save

BLACK, WHITE, RED, GREEN, BLUE = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 255, 0), (0, 0, 255)


def with_palette(indices, *colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([part for colour in colours for part in colour])
    return image


def shuffled_palette(indices):
    order = np.roll([0, 1, 2], indices.sum() // 8)
    return with_palette(order[indices], *np.array([BLACK, RED, GREEN])[np.argsort(order)].tolist())


def soft(pixels):
    return cv2.blur(pixels, (3, 1))


def tiff(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def ramp(indices, top):
    """Three levels along each edge, of which only the innermost is over half."""
    inside = (indices > 0).astype(np.uint8)
    grown = [cv2.dilate(inside, np.ones((size, size))) for size in (3, 5)]
    return (top * (0.1 * grown[1] + 0.2 * grown[0] + 0.4 * inside + 0.3 * cv2.erode(inside, None))).round().astype("u1")


def numbered(indices):
    count = 3 + int(indices.sum()) // 40
    mask = np.zeros_like(indices)
    for number in range(count):
        mask[1:6, 1 + 5 * number : 5 + 5 * number] = number + 1
    return mask


EVIDENT = {
    "indices": (lambda i: i, "png", TWO),
    "16-bit indices": (lambda i: i.astype(np.uint16) * 300, "png", TWO),
    "soft edges": (lambda i: ramp(i, 255), "png", ONE),
    "soft edges of 76": (lambda i: ramp(i, 76), "png", ONE),
    "soft edges in red": (lambda i: np.dstack([ramp(i, 255), 0 * i, 0 * i]), "png", ONE),
    "soft edges in floats": (lambda i: tiff(ramp(i, 250) / np.float32(250)), "tif", ONE),
    "soft edges in alpha": (lambda i: np.dstack([0 * i, 0 * i, 0 * i, ramp(i, 255)]), "png", ONE),
    "a black palette": (lambda i: with_palette(i > 0, BLACK), "png", ONE),
    "a palette for each file": (shuffled_palette, "png", TWO),
    "white first in the palette": (lambda i: with_palette(i == 0, WHITE, BLACK), "png", ONE),
    "a GIF": (lambda i: Image.fromarray(painted(i, BLACK, WHITE, WHITE)), "gif", ONE),
    "one bit": (lambda i: Image.fromarray(i > 0), "png", ONE),
    "colours": (lambda i: painted(i, BLACK, RED, GREEN), "png", TWO),
    "colours on clear": (lambda i: painted(i, (9, 9, 9, 0), (*RED, 100), (*GREEN, 100)), "png", TWO),
    "black on clear white": (lambda i: painted(i, (*WHITE, 0), (*BLACK, 255), (*BLACK, 255)), "png", ONE),
    "white on clear white": (lambda i: painted(i, (*WHITE, 0), (*WHITE, 255), (*WHITE, 255)), "png", ONE),
    "an alpha of zeros": (lambda i: painted(i, (*BLACK, 0), (*WHITE, 0), (*WHITE, 0)), "png", ONE),
    "indices in alpha": (lambda i: np.dstack([0 * i, 0 * i, 0 * i, i]), "png", TWO),
    "a JPEG": (lambda i: painted(i, 0, 255, 255), "jpg", ONE),
    "a dim JPEG": (lambda i: painted(i, 0, 120, 120), "jpg", ONE),
    "booleans": (lambda i: tiff(i > 0), "tif", ONE),
    "floats": (lambda i: tiff((i > 0).astype(np.float32)), "tif", ONE),
    "pages": (lambda i: tiff(np.uint8([i == 1, i == 2])), "tif", TWO),
    "bands": (lambda i: tiff(np.dstack([i == 1, i == 2]).astype("u1"), photometric="minisblack"), "tif", TWO),
}


@pytest.mark.parametrize("case", EVIDENT)
def test_evident_masks_need_no_setting(case, tmp_path):
    mask, suffix, wanted = EVIDENT[case]
    assert areas(prepare(draw(tmp_path, mask, mask_name="masks/{}." + suffix))) == wanted


def as_jpeg(pixels):
    return lambda path: Image.fromarray(pixels).save(path, "JPEG", quality=95, subsampling=0)


AMBIGUOUS = {
    "128 and 255": (lambda i: painted(i, 0, 128, 255), "255 beside 128", TWO),
    "no zero": (lambda i: painted(i, 2, 1, 1), "No mask holds 0", ONE),
    "colours on white": (lambda i: painted(i, WHITE, GREEN, RED), "No mask holds 0", TWO),
    "a white palette": (lambda i: with_palette(i > 0, WHITE, BLACK), "index and colour disagree", ONE),
    "JPEG colours": (lambda i: as_jpeg(painted(i, BLACK, WHITE, BLUE)), "JPEG has blurred", TWO),
    "soft colours": (lambda i: soft(painted(i, BLACK, GREEN, RED)), "soft edges", TWO),
    "object numbers": (numbered, "object numbers", [[160], [100], [120], [160], [60]]),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_ambiguous_masks_stop_with_a_setting_that_can_be_pasted(case, tmp_path):
    mask, cause, wanted = AMBIGUOUS[case]
    with pytest.raises(CloudsegError, match=rf"hold .*\([\d.]+%\).*{cause}") as error:
        prepare(draw(tmp_path, mask))
    (overrides,) = expand(shlex.split(re.search("'data.values=.*?'", str(error.value))[0]), multirun=False).values()
    assert areas(prepare(tmp_path, values=to_config(overrides).data.values)) == wanted


@pytest.mark.parametrize(
    "values",
    [
        {"#ff0000": "a", "#00FF00": "b"},
        {RED: "a", GREEN: "b", BLACK: None},
        "{255/0/0:a, 0/255/0:b}",
        "{(255, 0, 0): 'a', 00ff00: b}",
        {"red": "a", "other": "b"},
    ],
)
@pytest.mark.parametrize("palette", [False, True])
def test_colours_may_be_written_in_many_ways(values, palette, tmp_path):
    draw(tmp_path, lambda i: with_palette(i, BLACK, RED, GREEN) if palette else painted(i, BLACK, RED, GREEN))
    store = prepare(tmp_path, values=values)
    assert (store.classes, areas(store)) == (["a", "b"], TWO)


@pytest.mark.parametrize("values", ["nonsense", "{1:a,1:b}", {"mauvish": "a"}, [1, 2]])
def test_bad_values_are_refused(values):
    with pytest.raises(CloudsegError, match=r"data\.values"):
        values_from(values)


def test_a_value_that_the_mapping_forgets_is_refused(tmp_path):
    with pytest.raises(CloudsegError, match="does not name 2"):
        prepare(draw(tmp_path), values={1: "a"})


@pytest.mark.parametrize(("void", "dtype"), [(255, np.uint8), (-1, np.int16), (np.nan, np.float32)])
def test_ignored_pixels(void, dtype, tmp_path):
    def mask(indices):
        values = indices.astype(dtype)
        values[28:] = void
        return tiff(values)

    with pytest.raises(CloudsegError, match=f"data.ignore={void}"):
        prepare(draw(tmp_path, mask, mask_name="masks/{}.tif"))
    store = prepare(tmp_path, ignore=void)
    assert areas(store) == TWO and store.ignored(0).sum(axis=1).tolist() == [0] * 28 + [48] * 4
    assert prepare(tmp_path, (16, 24), ignore=void).tiles((4, 24), 4).ignored(3).sum(axis=1).tolist() == [0, 0, 24, 24]


def test_names_may_start_with_the_background(tmp_path):
    store = prepare(draw(tmp_path), classes=["_background_", "a", "b"])
    assert (store.classes, areas(store)) == (["a", "b"], TWO)
    with pytest.raises(CloudsegError, match="(?s)starts at index 1, so 'sky' is the value 1.*data.values={1:sky,2:a}"):
        prepare(tmp_path, classes=["sky", "a", "b"])
    assert prepare(tmp_path, classes=["sky", "a", "b"], values={"1": "sky", "2": "a"}).classes == ["sky", "a", "b"]


@pytest.mark.parametrize(("names", "wanted"), [(None, ["0", "1", "2"]), (["sky", "a", "b"], ["sky", "a", "b"])])
def test_with_multiclass_zero_is_a_class(names, wanted, tmp_path):
    store = prepare(draw(tmp_path), classes=names, task="multiclass")
    assert store.classes == wanted and np.array_equal([masks.argmax(0) for _, masks in store], INDICES)


def test_with_multiclass_what_has_no_class_is_the_background(tmp_path):
    store = prepare(draw(tmp_path, lambda i: painted(i, BLACK, RED, GREEN)), task="multiclass")
    assert store.classes[0] == "background" and areas(store) == [[1536 - sum(each), *each] for each in TWO]


def test_with_instances_each_value_is_an_object(tmp_path):
    catalog = prepare(draw(tmp_path, numbered), task="instances").catalog
    assert [catalog.objects(row)[0].areas.tolist() for row in range(5)] == [[20] * n for n in (8, 5, 6, 8, 3)]


@pytest.mark.parametrize(
    ("mask", "message"),
    [(lambda i: 0 * i, "Every mask is empty"), (lambda i: painted(i, 255, 0, 0), "covers 94% of all pixels")],
)
def test_masks_that_are_almost_surely_wrong(mask, message, tmp_path):
    with pytest.warns(CloudsegWarning, match=message):
        prepare(draw(tmp_path, mask))


def _discs(count=20):
    rows, columns = np.mgrid[:48, :48]
    return [np.hypot(rows - 20 - number % 5, columns - 24) - 10 for number in range(count)]


def _read_back(masks, images=None):
    for number, mask in enumerate(masks):
        save(Path(f"discs/images/{number}.png"), noise((48, 48), number) if images is None else images[number])
        save(Path(f"discs/masks/{number}.png"), mask)
    store = cloudseg.prepare("discs")
    assert len(store.classes) == 1
    return np.array([each[0] > 0 for _, each in store])


@pytest.mark.parametrize(
    ("top", "stray", "joins"), [(255, 32, False), (255, 1, False), (255, 250, True), (1, 255, True)]
)
def test_a_stray_pixel_takes_the_nearest_value(top, stray, joins):
    right = np.array(_discs()) < 0
    masks = np.uint8(right * top)
    masks[3, 0, 0], right[3, 0, 0] = stray, joins
    assert np.array_equal(_read_back(masks), right)


@pytest.mark.parametrize("levels", [2, 4, 255])
def test_one_bit_masks_beside_a_few_with_grey_edges(levels):
    soft = [np.uint8(np.ceil(np.rint(np.clip(0.5 - each / 2, 0, 1) * levels) * 255 / levels)) for each in _discs()]
    masks = [
        each if number < 3 else each > 127 if number < 12 else np.uint8(each > 127) * 255
        for number, each in enumerate(soft)
    ]
    assert np.array_equal(_read_back(masks), np.array(soft) > 127)


@pytest.mark.parametrize("paint", [(255, 0, 0), (255, 255, 255)])
def test_masks_that_were_painted_over_their_images(paint):
    right = np.array(_discs(6)) < 0
    right[2] = False
    greys = [noise((48, 48), number, 1).clip(0, 250).repeat(3, 2) for number in range(6)]
    assert np.array_equal(
        _read_back([np.where(a[..., None], np.uint8(paint), b) for a, b in zip(right, greys)], greys), right
    )
