"""HDF5, MATLAB, NumPy and Netpbm files, as images, masks and volumes."""

import sys
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

import cloudseg
from cloudseg.data.formats.images import read_header, read_image
from cloudseg.system.errors import CloudsegError
from tests.guarantees.conftest import scene, train, write
from tests.helpers import noise, offers, rows_of
from tests.volumes.conftest import made, volume
from tests.volumes.conftest import train as train_on_volumes


def hdf5(path, **arrays):
    with h5py.File(made(path), "w") as file:
        file.update(arrays)


def matlab_73(path, **arrays):
    """HDF5 with the axes reversed, behind MATLAB's own header."""
    with h5py.File(made(path), "w", userblock_size=512) as file:
        file.update({name: each.T for name, each in arrays.items()})
    with open(path, "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


SAVERS = {
    "h5": hdf5,
    "grouped.H5": lambda path, **arrays: hdf5(path, **{f"volumes/{name}": each for name, each in arrays.items()}),
    "mat": lambda path, **arrays: savemat(made(path), arrays, do_compression=True),
    "struct.mat": lambda path, **arrays: savemat(made(path), {"cjdata": arrays | {"PID": "7", "box": np.eye(4)}}),
    "v73.mat": matlab_73,
    "npz": lambda path, **arrays: np.savez_compressed(made(path), **arrays),
}
SIZE = (32, 40)


def assert_is_the_scenes(store):
    assert len(store) == 4 and store.classes == ["1", "2"]
    for number, (image, masks) in enumerate(store):
        right, values = scene(number, 2, SIZE)
        assert np.array_equal(image, right) and np.array_equal(masks, [values == 1, values == 2])


@pytest.mark.parametrize("form", SAVERS)
@pytest.mark.parametrize("layout", ["masks alone", "apart", "together", "unnamed"])
def test_images_and_masks(form, layout):
    save, suffix = SAVERS[form], form.rpartition(".")[2]
    for number in range(4):
        image, mask = scene(number, 2, SIZE)
        if layout == "masks alone":
            write(f"set/photos/{number}.png", image)
        elif layout == "apart":
            save(f"set/images/{number}.{suffix}", data=image)
        else:
            save(
                f"set/{number}.{suffix}",
                **({"raw": image, "gt": mask} if layout == "together" else {"a": mask, "b": image}),
            )
            continue
        save(f"set/masks/{number}.{suffix}", data=mask.astype(float))
    assert_is_the_scenes(cloudseg.prepare("set"))


@pytest.mark.parametrize("form", ["indices", "planes", "one-hot", "bands first", "ppm", "pgm of three levels"])
def test_npy_and_netpbm(form):
    for number in range(4):
        image, mask = scene(number, 2, SIZE)
        if form == "bands first":
            np.save(made(f"set/images/{number}.npy"), image.transpose(2, 0, 1))
        else:
            write(f"set/images/{number}.ppm", image)
        if form == "ppm":
            write(f"set/masks/{number}.ppm", mask)
        elif form == "one-hot":
            np.save(made(f"set/masks/{number}.npy"), np.eye(3)[mask])
        elif form.startswith("pgm"):
            made(f"set/masks/{number}.pgm").write_bytes(b"P5 40 32 2\n" + mask.tobytes())
        else:
            np.save(
                made(f"set/masks/{number}.npy"),
                np.dstack([mask == 1, mask == 2]) if form == "planes" else mask.astype(">i4"),
            )
    assert_is_the_scenes(cloudseg.prepare("set"))


def test_a_ppm_file_keeps_its_16_bits():
    values = np.random.default_rng(0).integers(0, 4096, (5, 7, 3)).astype(">u2")
    Path("a.ppm").write_bytes(b"P6 7 5 4095\n" + values.tobytes())
    assert np.array_equal(read_image(Path("a.ppm")), values) and read_header(Path("a.ppm")).dtype == "uint16"


@pytest.mark.parametrize("root", ["set", "set/train.h5"])
def test_one_file_for_the_whole_set(root):
    images, masks = map(np.array, zip(*(scene(number, 2, SIZE) for number in range(4))))
    hdf5("set/train.h5", images=images, masks=masks)
    hdf5("set/test.h5", images=images[:3])
    assert_is_the_scenes(cloudseg.prepare(root))
    assert len(cloudseg.prepare("set", split="test")) == 3


@pytest.mark.parametrize("form", SAVERS)
def test_volumes(form):
    for number in range(3):
        image, labels = (each.T if "mat" in form else each for each in volume(number))
        SAVERS[form](f"set/case{number}.{form.rpartition('.')[2]}", image=image, label=labels, scribble=0 * labels)
    store = cloudseg.prepare("set")
    assert np.array_equal(store[2][1], [volume(2)[1] == 3, volume(2)[1] == 7])
    assert np.corrcoef(store[2][0].ravel(), volume(2)[0].ravel())[0, 1] > 0.999


@pytest.mark.parametrize("suffix", ["h5", "mat"])
def test_predicted_volumes_have_the_axes_of_the_array(suffix, command):
    for number in range(4):
        SAVERS[suffix](f"set/{number}.{suffix}", **dict(zip(("image", "label"), volume(number, values=(3,)))))
    run = train_on_volumes("data.spacing=5um")
    command("predict", run.path, "--images", f"set/1.{suffix}", "--out", "out", "--table", "sizes.csv")
    (file,) = Path("out").glob("1.*")
    right = volume(1, values=(3,))[1]
    assert np.array_equal(tifffile.imread(file) if suffix == "h5" else nibabel.load(file).dataobj, right)
    assert np.array_equal(cloudseg.load(run).predict(f"set/1.{suffix}")[0], right > 0)
    assert float(rows_of("sizes.csv")[0][3]) == pytest.approx((right > 0).sum() * 0.005**3)


def test_several_arrays_are_asked_about_and_the_model_remembers(command):
    for number in range(8):
        image, mask = scene(number)
        hdf5(f"set/{number}.h5", dapi=image[::-1], gfp=image, label_a=mask, label_b=mask[::-1])
    with pytest.raises(CloudsegError, match=r"dapi \(32x32x3\)") as error:
        cloudseg.prepare("set")
    assert len(offers(error.value)) == 4 and ["data.image_array=gfp", "data.mask_array=label_a"] in map(
        sorted, offers(error.value)
    )
    run = train("data.image_array=gfp", "data.mask_array=label_a")
    model = cloudseg.load(run)
    assert np.array_equal(model.probabilities("set/3.h5"), model.probabilities(scene(3)[0]))


def test_arrays_beside_pictures_are_passed_over():
    for number in range(4):
        image, mask = scene(number, 2, SIZE)
        write(f"set/rgb/{number}.png", image), write(f"set/seg/{number}.png", mask)
        np.save(made(f"set/depth/{number}.npy"), np.random.default_rng(number).random(SIZE))
    hdf5("set/model.h5", first=np.ones((9, 9)), second=np.ones((9, 9)))
    assert_is_the_scenes(cloudseg.prepare("set"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


@pytest.mark.parametrize("name", ["{}_seg.npy", "masks/{}.npy", "masks/{}.npz"])
def test_a_pickle_is_named_and_never_loaded(name):
    for number in range(4):
        write(f"set/{number}.png", scene(number)[0])
        (np.savez if "npz" in name else np.save)(made(f"set/{name.format(number)}"), np.array([[Trap()]]))
    with pytest.raises(CloudsegError, match="pickle"):
        cloudseg.prepare("set")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("shape", [(10**6, 10**6), (10**4,) * 3])
def test_a_huge_header_is_refused(shape):
    for number in range(3):
        with h5py.File(made(f"set/{number}.h5"), "w") as file:
            for name in ("image", "label"):
                file.create_dataset(name, shape, np.uint8, chunks=True)
    with pytest.raises(CloudsegError, match="over the limit"):
        cloudseg.prepare("set")


def test_hdf5_never_leads_to_another_file():
    Path("other.bin").write_bytes(bytes(100))
    hdf5("other.h5", image=np.ones((10, 10)))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("raw", (10, 10), np.uint8, external=[("other.bin", 0, 100)])
        file["image"] = h5py.ExternalLink("other.h5", "image")
    with pytest.raises(CloudsegError, match="holds no array"):
        read_image(Path("a.h5"))


def test_hdf5_says_what_to_install(monkeypatch):
    for number in range(3):
        hdf5(f"set/{number}.h5", **dict(zip(("image", "label"), scene(number))))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(CloudsegError, match=r"cloudseg\[hdf5\]"):
        cloudseg.prepare("set")


def test_a_label_file_of_two_arrays_is_never_its_own_image():
    for number in range(4):
        image, mask = scene(number, 2, SIZE)
        write(f"set/Images/{number}.png", image)
        savemat(made(f"set/Labels/{number}.mat"), {"inst_map": mask[::-1], "type_map": mask})
    with pytest.raises(CloudsegError) as error:
        cloudseg.prepare("set")
    assert offers(error.value) == [["data.mask_array=inst_map"], ["data.mask_array=type_map"]]
    assert_is_the_scenes(cloudseg.prepare("set", mask_array="type_map"))


def test_volumes_in_a_folder_that_is_named_like_labels():
    for number in range(3):
        hdf5(f"set/LA_Seg/{number}/mri.h5", **dict(zip(("image", "label"), volume(number))))
    assert np.array_equal(cloudseg.prepare("set")[1][1][0], volume(1)[1] == 3)


def test_the_mask_shows_which_axis_has_the_bands():
    for number in range(3):
        np.savez(made(f"set/{number}.npz"), image=noise(SIZE, number, 50), mask=scene(number, 1, SIZE)[1])
    assert np.array_equal(cloudseg.prepare("set")[1][0], noise(SIZE, 1, 50))


def test_matlab_counts_images_last():
    images, masks = (np.stack(each, axis=-1) for each in zip(*(scene(number, 2, SIZE) for number in range(4))))
    savemat(made("set/all.mat"), {"images": images, "labels": masks})
    assert_is_the_scenes(cloudseg.prepare("set"))
