import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from cloudseg import CloudsegError, prepare
from cloudseg.data.formats.images import read_header, read_image
from cloudseg.data.formats.reading import Reading
from tests.helpers import data_set, noise, save

PICTURE = np.zeros((32, 48, 3), np.uint8)
PICTURE[:16, :16], PICTURE[16:, 32:] = (255, 0, 0), (0, 0, 255)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("plain.JPG", "RGB", {}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("cmyk.jpg", "CMYK", {}),
        ("grey.jpg", "L", {}),
        ("alpha.png", "RGBA", {}),
        ("palette.png", "P", {}),
        ("grey.png", "L", {}),
        ("really a png [1] é.jpg", "RGB", {"format": "PNG"}),
        ("really a jpeg.png", "RGB", {"format": "JPEG"}),
        ("a.tif", "RGB", {}),
        ("a.webp", "RGB", {"lossless": True}),
    ],
)
@pytest.mark.parametrize("method", ["area", "dct"])
def test_formats(name, mode, options, method, tmp_path):
    image = Image.fromarray(PICTURE).convert(mode)
    data_set(tmp_path, f"id,rle\n{name},1 1", [])
    save(tmp_path / "train_images" / name, image, **options)
    (tmp_path / "train_images" / ".DS_Store").write_bytes(b"\0")
    (tmp_path / "train_images" / f"._{name}").write_bytes(b"\0")
    (pixels, _), *others = prepare(tmp_path, (16, 24), method)
    assert not others and np.abs(pixels - np.asarray(image.convert("RGB"), int)[::2, ::2]).mean() < 6


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_decoders_give_the_pixels_as_stored_whatever_the_orientation(orientation, suffix, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    path = (
        save(tmp_path / f"a.{suffix}", PICTURE, exif=exif, quality=98)
        if suffix != "tif"
        else save(tmp_path / "a.tif", PICTURE, exif=exif)
    )
    assert read_header(path).size == (32, 48)
    assert np.abs(read_image(path) - PICTURE.astype(int)).mean() < 6
    if suffix == "jpg":
        assert np.abs(read_image(path, reduction=2) - PICTURE[::2, ::2].astype(int)).mean() < 6


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bits_are_read_as_stored(channels, suffix, tmp_path):
    path = tmp_path / f"deep.{suffix}"
    cv2.imwrite(str(path), np.uint16([[0, 200, 1000, 4000]])[..., None].repeat(channels, 2))
    assert read_image(path)[0, :, 0].tolist() == [0, 200, 1000, 4000]
    assert Reading().read(path)[0, :, 2].tolist() == [0, 1, 4, 16]
    assert Reading(window=((0, 4000),)).read(path)[0, :, 2].tolist() == [0, 13, 64, 255]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("keep", [0, 0.01, 0.5, 0.9])
@pytest.mark.parametrize("reduction", [1, 8])
def test_cut_files_are_refused(suffix, keep, reduction, tmp_path):
    path = save(tmp_path / f"cut.{suffix}", noise((64, 64)))
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(CloudsegError, match=f"cut.{suffix}"):
        read_image(path, reduction)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_image_is_refused_under_a_memory_cap(side, tmp_path):
    path = data_set(tmp_path, "id,rle\na,1 1") / "train_images" / "a.png"
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    capped = 'ulimit -v 1500000 -t 30; OPENBLAS_NUM_THREADS=1 exec "$0" -m cloudseg prepare data.root=. resize=native'
    result = subprocess.run(["bash", "-c", capped, sys.executable], capture_output=True, text=True)
    assert result.returncode == 1 and "a.png: it is over the limit of 150,000,000 pixels" in result.stderr


def test_the_other_pages_of_a_tiff_are_not_dropped_in_silence(tmp_path):
    save(
        data_set(tmp_path, "id,rle\nc,") / "train_images" / "c.tif",
        PICTURE,
        save_all=True,
        append_images=[Image.fromarray(PICTURE)],
    )
    with pytest.raises(CloudsegError, match=r"(?s)2 pages.*data.bands=\[0,1,2\]"):
        prepare(tmp_path)
    assert np.array_equal(prepare(tmp_path, bands=[0, 1, 2])[2][0], PICTURE)
