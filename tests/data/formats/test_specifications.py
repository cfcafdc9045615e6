"""TIFF and DICOM files that are read as their specifications say, and cut ones, which are refused."""

import numpy as np
import pydicom
import pytest
import tifffile
from imagecodecs import jpeg8_encode, jpegls_encode
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from cloudseg import CloudsegError
from cloudseg.data.formats.images import read_header, read_image
from cloudseg.data.formats.tiff import read_stack
from cloudseg.system.extras import MissingPackage
from tests.helpers import noise

VALUES = noise((32, 48))[..., 0].astype(np.uint16) * 15


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 8}, {"tile": (16, 16)}, {}])
def test_a_tiff_that_is_cut_anywhere_is_refused(layout, compression, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, VALUES, compression=compression, **layout)
    whole = path.read_bytes()
    for length in np.random.default_rng(0).integers(8, len(whole) - 1, 20):
        path.write_bytes(whole[:length])
        with pytest.raises(CloudsegError, match="a.tif"):
            read_image(path)


@pytest.mark.parametrize("layout", [{"rowsperstrip": 8}, {"tile": (16, 16)}])
def test_a_strip_that_is_shorter_than_its_pixels_is_refused(layout, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, VALUES, compression="packbits", **layout)
    with tifffile.TiffFile(path, mode="r+") as file:
        tag = file.pages[0].tags["TileByteCounts" if "tile" in layout else "StripByteCounts"]
        tag.overwrite((tag.value[0], 129, *tag.value[2:]))
    with pytest.raises(CloudsegError, match="cut or damaged"):
        read_image(path)


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_white_is_zero_at_any_depth_in_an_image_but_not_in_a_mask(dtype, white, tmp_path):
    stored = (np.linspace(0, 1, 48) * np.ones((32, 1)) * white).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
    assert np.array_equal(read_image(tmp_path / "a.tif")[..., 0], white - stored)
    assert np.array_equal(read_stack(tmp_path / "a.tif").values[..., 0], stored)


@pytest.mark.parametrize("first", [False, True])
def test_a_reduced_copy_is_no_page(first, tmp_path):
    parts = [(VALUES, 0), (VALUES[::2, ::2], 1)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for values, kind in parts[::-1] if first else parts:
            file.write(values, subfiletype=kind, metadata=None)
    assert read_header(tmp_path / "a.tif").pages == 1 and np.array_equal(read_image(tmp_path / "a.tif")[..., 0], VALUES)


def item(**tags):
    found = Dataset()
    found.update(tags)
    return found


def dicom(path, syntax=uid.ExplicitVRLittleEndian, pixels=None, **tags):
    data = item(Rows=32, Columns=48, BitsAllocated=16, BitsStored=12, HighBit=11, PixelRepresentation=0, **tags)
    data.update({"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"})
    data.update({"SOPClassUID": uid.CTImageStorage, "SOPInstanceUID": "1.2.3"})
    data.PixelData = encapsulate([pixels]) if pixels else VALUES.tobytes()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("place", [None, "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_hounsfield_units_wherever_the_rescale_is_kept(place, tmp_path):
    rescale = {"RescaleSlope": 2, "RescaleIntercept": -1024}
    tags = {place: [item(PixelValueTransformationSequence=[item(**rescale)])]} if place else rescale
    assert np.array_equal(read_image(dicom(tmp_path / "a.dcm", **tags))[..., 0], 2.0 * VALUES - 1024)


def test_a_modality_table_is_looked_up(tmp_path):
    table = item()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "US", list(range(4095, -1, -1)))
    assert np.array_equal(read_image(dicom(tmp_path / "a.dcm", ModalityLUTSequence=[table]))[..., 0], 4095 - VALUES)


COMPRESSED = {
    "lossless": (uid.JPEGLosslessSV1, lambda: jpeg8_encode(VALUES, lossless=True, bitspersample=12), 0),
    "jpeg-ls": (uid.JPEGLSLossless, lambda: jpegls_encode(VALUES), 0),
    "12 bits": (uid.JPEGExtended12Bit, lambda: jpeg8_encode(VALUES, 100, bitspersample=12), 8),
}


@pytest.mark.parametrize("kind", COMPRESSED)
def test_the_extra_decodes_every_kind_of_jpeg_and_without_it_the_cure_is_named(kind, tmp_path, monkeypatch):
    syntax, encode, error = COMPRESSED[kind]
    path = dicom(tmp_path / "a.dcm", syntax, bytes(encode()))
    assert np.abs(read_image(path)[..., 0].astype(int) - VALUES).max() <= error
    monkeypatch.setattr(pydicom.pixels.get_decoder(syntax), "_available", {})
    with pytest.raises(MissingPackage, match=r"cloudseg\[dicom\]"):
        read_image(path)


@pytest.mark.parametrize(("mark", "is_apart"), [(4095, True), (0, False)])
def test_declared_padding_is_no_data_if_it_lies_apart(mark, is_apart, tmp_path):
    data = pydicom.dcmread(dicom(tmp_path / "a.dcm", RescaleSlope=1, RescaleIntercept=-1024))
    stored = np.where(np.arange(48) < 40, VALUES, mark).astype(np.uint16)
    data.PixelData = stored.tobytes()
    data.add_new("PixelPaddingValue", "US", mark)
    data.save_as(tmp_path / "a.dcm")
    right = np.where(is_apart & (np.arange(48) >= 40), np.nan, stored - 1024.0)
    assert np.array_equal(read_image(tmp_path / "a.dcm")[..., 0], right, equal_nan=True)
