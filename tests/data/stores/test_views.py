import numpy as np
import pytest

from cloudseg import CloudsegError, Loader, Store, prepare
from cloudseg.data.groups.folds import make_folds
from cloudseg.geometry.tiles import starts
from tests.helpers import box, noise, save

RAW = {"normalize": False, "shuffle": False}


def test_windows_cover_the_edges():
    assert starts(1400, 480, None) == [0, 240, 480, 720, 920]
    assert starts(960, 480, 480) == [0, 480] and starts(100, 480, 240) == [0]
    with pytest.raises(CloudsegError, match="tiles.step"):
        starts(1400, 480, 481)


def test_a_tile_of_the_mapped_store_is_a_view(scenes):
    store = prepare(scenes)
    tiles = store.tiles((64, 64))
    assert np.shares_memory(tiles.read(7).image, store.records)
    assert len(tiles) == 18 * 4 * 6 and np.array_equal(tiles[23][0], store[0][0][-64:, -64:])


def test_a_tile_over_a_smaller_image_is_padded():
    image, masks = Store.from_arrays(noise((6, 9))[None], np.ones((1, 1, 6, 9), bool)).tiles((8, 8))[0]
    assert np.array_equal(masks[0], box((8, 8), 0, 0, 6, 8)) and not image[6:].any()


def test_random_crops_move_with_the_epoch_and_keep_their_masks():
    image = noise((40, 40))
    crops = Store.from_arrays(image[None], image[None, None, ..., 0] > 127).crops((8, 8), per_image=6)
    loader = Loader(crops.subset(range(5)), 5, **RAW)
    (first, masks), (second, _) = next(iter(loader)), next(iter(loader))
    assert (first[:, 0] > 127).equal(masks[:, 0].bool()) and not first.equal(second) and not first[0].equal(first[1])
    assert next(iter(Loader(crops.subset(range(5)), 5, **RAW)))[0].equal(first)


@pytest.fixture
def sequences(tmp_path):
    """Frame n of sequence s is filled with 100 * s + n. Only even frames have a mask."""
    for sequence in range(2):
        for frame in range(1, 12):
            save(
                tmp_path / "images" / f"s{sequence}" / f"{frame}.png",
                np.full((8, 12, 3), 100 * sequence + frame, np.uint8),
            )
            if frame % 2 == 0:
                save(tmp_path / "masks" / f"s{sequence}" / f"{frame}.png", box((8, 12), 0, 0, 4, frame))
    return tmp_path


def test_stacks_stay_inside_their_sequence(sequences):
    stacks = prepare(sequences, frames=5)
    assert [image[0, 0, ::3].tolist() for image, _ in stacks][3:6] == [
        [6, 7, 8, 9, 10],
        [8, 9, 10, 11, 11],
        [101, 101, 102, 103, 104],
    ]
    assert np.array_equal(stacks[4][1][0], box((8, 12), 0, 0, 4, 10))
    assert (stacks.parent.path / "records.u8").stat().st_size == 22 * 8 * 12 * 4  # Each frame is stored once.
    assert prepare(sequences, frames=3, frame_target="last")[1][0][0, 0, ::3].tolist() == [2, 3, 4]
    assert sorted(make_folds(stacks.catalog, 2).reshape(2, 5).tolist()) == [[0] * 5, [1] * 5]


def test_one_warp_moves_all_frames(sequences):
    images, _ = next(iter(Loader(prepare(sequences, frames=9), 4, augment=True, **RAW)))
    inside = images[:, 12:15] == images[:, 12:15].amax((2, 3), keepdim=True)
    assert images.shape == (4, 27, 8, 12) and not inside.all()
    assert (images[:, 24:][inside] >= images[:, 12:15][inside]).all()


def test_a_bad_subset():
    with pytest.raises(CloudsegError, match="among the 1 items"):
        Store.from_arrays(noise((6, 9))[None]).subset([1])


def test_a_group_column_parts_sequences_in_one_folder(tmp_path):
    for number in range(4):
        save(tmp_path / "images" / f"{number}.png", np.full((4, 4, 3), number, np.uint8))
    (tmp_path / "train.csv").write_text("id,rle,video\n0,,a\n1,,a\n2,,b\n3,,b")
    stacks = prepare(tmp_path, frames=3, group_column="video")
    assert [image[0, 0, ::3].tolist() for image, _ in stacks] == [[0, 0, 1], [0, 1, 1], [2, 2, 3], [2, 3, 3]]
