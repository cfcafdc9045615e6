import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cloudseg import CloudsegError, prepare
from cloudseg.data.formats import images, reading
from cloudseg.data.labels import rle_table
from cloudseg.system import digests
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import data_set, masks_of, noise, save

TABLE = "id,rle\na,1 1\nb,2 2\n"


@pytest.fixture
def decodes(monkeypatch):
    calls = []
    monkeypatch.setattr(
        reading, "read_image", lambda path, *rest, **more: calls.append(path) or images.read_image(path, *rest, **more)
    )
    return calls


def test_all_tiers_come_from_one_decode(scenes, cli, decodes):
    status, printed = cli("prepare", f"data.root={scenes}", "resize=all", "cache.dir=cache")
    assert status == 0 and len(decodes) == 21
    assert "train: 18 images at 384x576-area" in printed and len(list(Path("cache").glob("*/store.json"))) == 12
    assert prepare(scenes, (64, 96), cache_dir="cache")[0][0].shape == (64, 96, 3) and len(decodes) == 21


def test_a_sweep_decodes_once_for_all_its_arms_but_dct(tiny, cli, decodes):
    sweep = "downsample=stride,dct,area,linear"
    status, printed = cli("train", "-m", *tiny, "trainer.epochs=1", sweep, "cache.dir=cache")
    assert status == 0 and len(decodes) == 2 * 21 + 18  # The search for relatives looks once at each training image.
    assert "18 images at 32x48-stride, 32x48-area, 32x48-linear in" in printed


def test_an_arm_that_is_too_large_for_the_disk_fails_alone(tiny, cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_000_000))
    status, printed = cli("train", "-m", *tiny, "trainer.epochs=1", "resize=32x48,native", "cache.dir=cache")
    assert status == 1 and "Arm resize=native failed: The store needs 2.1 MB" in printed
    assert len(list(Path("runs").glob("*/submission.csv"))) == 1


def test_a_store_is_found_after_a_move_without_parsing_or_writing(tmp_path, monkeypatch):
    first = prepare(data_set(tmp_path / "here", TABLE), cache_dir="cache").path
    shutil.copytree("here", "there")
    monkeypatch.setattr(rle_table.RleLabels, "read", None)
    monkeypatch.setattr("cloudseg.data.stores.prepare.locked", None)
    assert prepare("there", cache_dir="cache").path == first
    assert sorted(path.name for path in Path("there").rglob("*")) == ["a.png", "b.png", "train.csv", "train_images"]


def test_a_change_makes_a_new_store_even_with_the_old_time_stamp(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)  # So that the memo is in use.
    data_set(tmp_path, TABLE, ["a.bmp", "b.bmp"])
    paths = {prepare(tmp_path).path, prepare(tmp_path, (2, 3)).path, prepare(tmp_path, (2, 3), "stride").path}
    (tmp_path / "train.csv").write_text(TABLE.replace("2 2", "2 3"))
    assert masks_of(prepare(tmp_path))["b.bmp", "mask"] == "2 3"
    file = tmp_path / "train_images" / "a.bmp"
    stat = file.stat()
    os.utime(save(file, noise((4, 6), 9)), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert np.array_equal(prepare(tmp_path)[0][0], noise((4, 6), 9)) and len(paths) == 3


def test_disk_space_is_checked_first(scenes, monkeypatch, decodes):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_000_000))
    with pytest.raises(CloudsegError, match="needs 2.1 MB .* has 1.0 MB free"):
        prepare(scenes, cache_dir="cache")
    assert not decodes and not list(Path("cache").glob("*native*[!k]"))


def test_a_killed_build_is_not_taken_for_a_store(scenes):
    program = f"""
import os, cloudseg.data.stores.disk as disk, cloudseg
disk.describe = lambda *arguments: os.kill(os.getpid(), 9)
cloudseg.prepare({str(scenes)!r}, cache_dir="cache")"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert list(Path("cache").glob(".*.part"))
    assert np.array_equal(prepare(scenes, cache_dir="cache")[17][0], prepare(scenes, cache_format="none")[17][0])
    assert not list(Path("cache").glob(".*.part"))


def test_builders_that_race_build_once(scenes, decodes):
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(lambda _: prepare(scenes, (20, 30), cache_dir="cache").path, range(3)))
    assert len(paths) == 1 and len(decodes) == 18


@pytest.mark.parametrize("kind", ["memmap", "lmdb"])
def test_a_cut_store_is_built_again(kind, scenes):
    (records,) = prepare(scenes, cache_dir="cache", cache_format=kind).path.glob("records.*")
    right = prepare(scenes, cache_format=kind)[17][0]
    os.truncate(records, 100_000)
    with pytest.warns(CloudsegWarning, match="damaged, and is built again"):
        assert np.array_equal(prepare(scenes, cache_dir="cache", cache_format=kind)[17][0], right)


@pytest.mark.parametrize("kind", ["memmap", "lmdb", "none"])
def test_skipping_bad_images_is_a_choice_and_is_recorded(kind, tmp_path):
    data_set(tmp_path, TABLE + "c,3 3\nd,4 4", ["a.png", "b.png", "c.png"], (30, 30))
    os.truncate(tmp_path / "train_images" / "a.png", 500)
    with pytest.raises(CloudsegError, match="(?s)2 problems.*data.skip_bad=true"):
        prepare(tmp_path, cache_format=kind)
    with pytest.warns(CloudsegWarning, match="Skipped 2 bad images"):
        store = prepare(tmp_path, cache_format=kind, skip_bad=True)
    assert masks_of(store) == {("b.png", "mask"): "2 2", ("c.png", "mask"): "3 3"}
    assert "(d)" in store.catalog.skipped[0] and "a.png" in store.catalog.skipped[1]


def test_the_test_split_has_no_masks(scenes):
    store = prepare(scenes, (8, 12), split="test")
    assert store.ids == ["0018.jpg", "0019.jpg", "0020.jpg"] and store[0][1].shape == (0, 8, 12)


def test_an_export_reads_back_as_the_same_store(scenes, cli):
    assert cli("export", f"data.root={scenes}", "resize=40x60", "downsample=stride", "output=copy")[0] == 0
    for split in ("train", "test"):
        original, copy = prepare(scenes, (40, 60), "stride", split=split), prepare("copy", split=split)
        assert (original.path / "records.u8").read_bytes() == (copy.path / "records.u8").read_bytes()
    assert Path("copy/train.csv").read_text().startswith("Image_Label,EncodedPixels\n0000.png_Fish,")
    assert Path("copy/sample_submission.csv").read_text() == (scenes / "sample_submission.csv").read_text()
    status, printed = cli("export", f"data.root={scenes}", "output=copy")
    assert status == 1 and "not empty" in printed


@pytest.mark.parametrize(
    "table", ["img,rle_mask\na.png,2 2\nb.png,\n", "ImageId,ClassId,EncodedPixels\na,1,2 2\na,2,\nb,1,\nb,2,1 1\n"]
)
def test_an_export_keeps_its_layout(table, tmp_path, cli):
    assert cli("export", f"data.root={data_set(tmp_path / 'in', table)}", "resize=native", "output=copy")[0] == 0
    assert Path("copy/train.csv").read_text() == table


def test_inspect_describes_and_draws(scenes, cli):
    status, printed = cli("inspect", f"data.root={scenes}")
    assert status == 0 and "18 images: 140x210" in printed and "12 rows" in printed and "350x525" in printed
    assert images.read_image(Path("runs/inspect.png")).std() > 30


def test_inspect_lists_every_problem(tmp_path, cli):
    data_set(tmp_path, "Image_Label,EncodedPixels\na.png_$x,1 1\na.png_$x,1 1\nb.png_$x,9\nc.png_$x,")
    os.truncate(save(tmp_path / "test_images" / "t.jpg", noise((64, 64))), 1500)
    status, printed = cli("inspect", "data.root=.")
    assert status == 1
    assert all(
        cause in printed for cause in ["line 3 (a.png_$x): a duplicate", "odd count", "is missing", "t.jpg: it is cut"]
    )


@pytest.mark.parametrize(("size", "warned"), [((48, 32), True), ((32, 48), False), ((32, 32), False), (None, False)])
def test_a_size_written_width_first_is_doubted(scenes, size, warned):
    doubt = " ".join(prepare(scenes, (8, 12)).catalog.warnings_at(size)) or None
    assert (doubt or "").endswith("32x48?") == warned == bool(doubt)


def test_editing_a_users_method_builds_a_new_store(tmp_path):
    data_set(tmp_path / "data", TABLE)
    method = "import cloudseg\nclass Flat(cloudseg.DownsampleMethod):\n    def shrink(self, image, target):\n"
    program = "import cloudseg; print('level', cloudseg.prepare('data', (2, 3), 'mine.Flat', 'cache')[0][0].max())"
    for level in (7, 200):
        Path("mine.py").write_text(f"{method}        return super().shrink(image, target) * 0 + {level}\n")
        assert f"level {level}" in subprocess.check_output([sys.executable, "-c", program], text=True)
