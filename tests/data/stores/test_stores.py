"""One contract for every way of feeding the loader: the same pixels in give the same batches out."""

import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from cloudseg import CloudsegError, Loader, Store, prepare
from tests.helpers import box, noise, save, slow_encode

SIZE = (24, 36)
IMAGES = np.stack([noise(SIZE, seed) for seed in range(5)])
MASKS = np.array([[box(SIZE, n, 2, 10, 20 + n), box(SIZE, 12, n, 20, 30) * (n != 2)] for n in range(5)], np.uint8)


def with_images(root):
    for index, image in enumerate(IMAGES):
        save(root / "train_images" / f"{index}.png", image)
    return root


def with_table(root):
    rows = [f"{n}.png_{c + 1},{slow_encode(MASKS[n, c])}" for n in range(5) for c in range(2)]
    (with_images(root) / "train.csv").write_text("\n".join(["Image_Label,EncodedPixels", *rows]))
    return root


def index_masks(root, palette=False):
    for index, masks in enumerate(MASKS):
        image = Image.fromarray(masks[0] + 2 * masks[1])
        if palette:
            image.putpalette([0, 0, 0, 200, 0, 0, 0, 90, 0])
        save(root / "masks" / f"{index}.png", image)
    return with_images(root)


def class_folders(root, value):
    for index, label in np.argwhere(MASKS.any((2, 3))):
        save(root / "masks" / str(label + 1) / f"{index}_mask.png", MASKS[index, label] * value)
    return with_images(root)


def list_files(root):
    (index_masks(root) / "masks").rename(root / "targets")
    (root / "in.txt").write_text("".join(f"train_images/{n}.png\n" for n in range(5)))
    (root / "out.txt").write_text("".join(f"targets\\{n}.png\r\n" for n in range(5)))
    return prepare(root, images="in.txt", masks="out.txt")


def npy(root):
    np.save(root / "images.npy", IMAGES)
    np.save(root / "masks.npy", MASKS.astype(bool))
    return prepare(root)


def npz(root, write):
    write(root / "all.npz", images=IMAGES, masks=MASKS)
    return prepare(root / "all.npz")


WAYS = {
    "memmap": lambda root: prepare(with_table(root)),
    "lmdb": lambda root: prepare(with_table(root), cache_format="lmdb"),
    "lmdb png": lambda root: prepare(with_table(root), cache_format="lmdb", cache_codec="png"),
    "no store": lambda root: prepare(with_table(root), cache_format="none"),
    "arrays": lambda root: Store.from_arrays(IMAGES, MASKS),
    "npy": npy,
    "npz": lambda root: npz(root, np.savez),
    "compressed npz": lambda root: npz(root, np.savez_compressed),
    "class indices": lambda root: prepare(index_masks(root)),
    "palette": lambda root: prepare(index_masks(root, palette=True)),
    "class folders of 0/1": lambda root: prepare(class_folders(root, 1)),
    "class folders of 0/255": lambda root: prepare(class_folders(root, 255)),
    "list files": list_files,
    "whole tiles": lambda root: prepare(with_table(root)).tiles(SIZE),
    "whole crops": lambda root: prepare(with_table(root)).crops(SIZE),
    "one frame": lambda root: prepare(with_table(root)).frames(1),
    "subset": lambda root: Store.from_arrays(IMAGES[::-1], MASKS[::-1]).subset([4, 3, 2, 1, 0]),
}


@pytest.mark.parametrize("way", WAYS)
def test_contract(way, tmp_path):
    store = WAYS[way](tmp_path)
    assert len(store) == len(store.ids) == 5 and len(store.classes) == 2
    for copy in (store, pickle.loads(pickle.dumps(store))):
        assert all(
            np.array_equal(image, IMAGES[n]) and np.array_equal(masks, MASKS[n])
            for n, (image, masks) in enumerate(copy)
        )
    assert np.array_equal(store.subset([-1, 1])[0][0], IMAGES[4])
    assert np.array_equal(store.tiles((8, 8))[1][1], MASKS[0, :, :8, 4:12])
    assert np.array_equal(store.catalog.masks(3), MASKS[3])
    assert np.allclose(store.mean, IMAGES.mean((0, 1, 2)) / 255) and np.allclose(store.std, IMAGES.std((0, 1, 2)) / 255)
    reference = Loader(Store.from_arrays(IMAGES, MASKS), 2, augment=True, seed=3)
    for got, wanted in zip(Loader(store, 2, augment=True, seed=3), reference, strict=True):
        assert torch.equal(got[0], wanted[0]) and torch.equal(got[1], wanted[1])


def test_jpeg_records_are_small_and_close_with_exact_masks(scenes):
    raw, jpeg = prepare(scenes), prepare(scenes, cache_format="lmdb", cache_codec="jpeg")
    assert np.abs(raw[0][0].astype(int) - jpeg[0][0]).mean() < 3 and np.array_equal(raw[0][1], jpeg[0][1])
    assert (jpeg.path / "records.lmdb").stat().st_size < (raw.path / "records.u8").stat().st_size / 3


def first_pixel(store):
    return store[0][0][0, 0].tolist()


@pytest.mark.parametrize("how", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_lmdb_opens_again_in_this_process_and_in_children(how, scenes):
    store = prepare(scenes, cache_format="lmdb")
    assert len(pickle.dumps(store)) < 1000
    with multiprocessing.get_context(how).Pool(1) as pool:
        assert pool.apply(first_pixel, [store]) == first_pixel(prepare(scenes, cache_format="lmdb"))


def test_files_of_arrays_are_mapped_not_read(tmp_path):
    for store in (npy(tmp_path), npz(tmp_path, np.savez)):
        assert isinstance(store.source.images.pixels.base, np.memmap)


@pytest.mark.parametrize(
    ("images", "masks", "cure"),
    [
        (IMAGES / 255, MASKS, "must be uint8; got float64, from 0.0 to 1.0"),
        (IMAGES.astype(int) + 300, MASKS, "wrap"),
        (IMAGES.transpose(0, 3, 1, 2), MASKS, r"transpose\(0, 2, 3, 1\)"),
        (IMAGES[..., 0], MASKS, r"images\[..., None\]"),
        (IMAGES, MASKS.transpose(0, 2, 3, 1), r"transpose\(0, 3, 1, 2\)"),
        (IMAGES, MASKS[:, 0], r"masks\[:, None\]"),
        ([IMAGES[0], IMAGES[1, 1:]], None, "differ in shape"),
        (IMAGES, MASKS[:4], "match the 5 images"),
        (IMAGES, MASKS * 0.5, "0 or 1"),
        (IMAGES, MASKS.astype(int) * 256, "0 or 1"),
    ],
)
def test_wrong_arrays_are_explained(images, masks, cure):
    with pytest.raises(CloudsegError, match=cure):
        Store.from_arrays(images, masks)


def test_binary_mask_folder(tmp_path):
    for index in range(5):
        save(with_images(tmp_path) / "masks" / f"{index}.png", MASKS[index, 0] * 255)
    assert np.array_equal([masks for _, masks in prepare(tmp_path)], MASKS[:, :1])


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (None, "0.png: it has no mask"),
        (MASKS[0, 0, :5], "is 5x36, not 24x36"),
        (IMAGES[0], "colour"),
        (MASKS[0, 0] * 255, "255 beside 1"),
    ],
)
def test_bad_mask_files(mask, cause, tmp_path):
    path = index_masks(tmp_path) / "masks" / "0.png"
    path.unlink() if mask is None else save(path, mask)
    with pytest.raises(CloudsegError, match=cause):
        prepare(tmp_path)


def test_lists_of_unequal_length(tmp_path):
    list_files(tmp_path)
    (tmp_path / "out.txt").write_text("targets/0.png")
    with pytest.raises(CloudsegError, match="lists 1 mask, and .* has 5 images"):
        prepare(tmp_path, images="in.txt", masks="out.txt")
