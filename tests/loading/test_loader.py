import albumentations as A
import numpy as np
import pytest
import torch

from cloudseg import CloudsegError, Loader, Store, prepare
from cloudseg.loading.augment import as_policy, draw
from tests.helpers import box, noise

COLOUR = {"brightness": 0.3, "contrast": 0.3}
STILL = {"hflip": 0, "vflip": 0, "shift": 0, "scale": 0, "rotate": 0}
# resident=True takes the GPU's back end even on the CPU.
BACK_ENDS = [{}, {"resident": True}, pytest.param({"device": "cuda"}, marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def store(scenes):
    return prepare(scenes, (64, 96))


@pytest.fixture(scope="module")
def white_boxes():
    """Eleven classes, so that masks fill two planes."""
    masks = np.stack([box((48, 72), 8 + n, 10, 30, 40 + n) for n in range(8)])
    return Store.from_arrays((masks * 255)[..., None].repeat(3, 3), masks[:, None].repeat(11, 1))


def epoch(loader):
    return [torch.cat(parts).cpu() for parts in zip(*loader)]


@pytest.mark.parametrize("options", BACK_ENDS)
def test_plain_batches(store, options):
    loader = Loader(store, 4, shuffle=False, mean=(0.1, 0.2, 0.3), std=(0.5, 0.25, 1), **options)
    assert [len(images) for images, _ in loader] == [4, 4, 4, 4, 2] and len(loader) == 5
    assert all(each.is_contiguous() and each.dtype == torch.float32 for each in next(iter(loader)))
    images, masks = epoch(loader)
    wanted = (np.stack([image for image, _ in store]) / 255 - (0.1, 0.2, 0.3)) / (0.5, 0.25, 1)
    assert np.allclose(images, wanted.transpose(0, 3, 1, 2), atol=1e-5)
    assert np.array_equal(masks, [each for _, each in store])


@pytest.mark.parametrize(
    "options", [*BACK_ENDS[1:], pytest.param({"device": "cuda", "resident": False}, marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize("augment", [True, COLOUR])
@pytest.mark.parametrize(
    "view", [lambda store: store.subset(range(17, 3, -1)), lambda store: store.frames(3).crops((40, 40))]
)
def test_the_back_ends_agree(store, augment, options, view):
    host, device = (epoch(Loader(view(store), 4, augment, mean=0, std=1, **each)) for each in ({}, options))
    assert (host[0] - device[0]).abs().mean() < 0.5 / 255 and (host[0] - device[0]).abs().max() < 8 / 255
    assert (host[1] != device[1]).float().mean() < 1e-3


@pytest.mark.gpu
def test_resident_and_streamed_batches_are_equal(store):
    resident, streamed = (Loader(store, 4, COLOUR, "cuda", resident=each) for each in (None, False))
    assert resident.backend.resident and not streamed.backend.resident
    assert all(map(torch.equal, epoch(resident), epoch(streamed)))


@pytest.mark.parametrize("resident", [True, False])
def test_the_gpu_back_end_never_reads_back(store, resident):
    """The meta device has no values, so `.item()`, boolean indexing or a stray CPU tensor would fail."""
    loader = Loader(store.subset(range(8)), 4, COLOUR, "meta", resident=resident)
    assert bool(loader.backend.resident) == resident
    assert [(images.device.type, *masks.shape) for images, masks in loader] == [("meta", 4, 4, 64, 96)] * 2


def test_folds_share_one_resident_copy(store):
    first, second = (Loader(store.subset(rows), resident=True).backend.resident for rows in ([0, 1], [2]))
    assert first[0] is second[0]


@pytest.mark.parametrize("options", BACK_ENDS)
@pytest.mark.parametrize(
    "augment", [True, A.Compose([A.GridDistortion(p=1), A.HorizontalFlip()])], ids=["warp", "pipeline"]
)
def test_masks_move_with_their_images(white_boxes, augment, options):
    images, masks = epoch(Loader(white_boxes, 4, augment, mean=0, std=1, **options))
    assert masks.unique().tolist() == [0, 1] and torch.equal(masks[:, 0], masks[:, 10])
    assert ((images[:, 0] > 0.5) != masks[:, 0]).float().mean() < 0.003
    assert (masks != epoch(Loader(white_boxes, 4))[1]).float().mean() > 0.03


@pytest.mark.parametrize("options", BACK_ENDS)
def test_flips_are_exact(store, options):
    flipped = epoch(Loader(store, 6, STILL | {"hflip": 1, "vflip": 1}, normalize=False, **options))
    plain = epoch(Loader(store, 6, normalize=False))
    assert all(torch.equal(a, b.flip(2, 3)) for a, b in zip(flipped, plain))


def test_the_default_policy_has_the_stated_ranges():
    warps = draw(as_policy(True), np.random.default_rng(0), 5000, (100, 200)).warps
    linear = warps[..., :2]
    scales = np.abs(np.linalg.det(linear)) ** -0.5
    angles = np.degrees(np.arctan(linear[:, 0, 1] / linear[:, 0, 0]))
    centre = np.array([99.5, 49.5])
    shifts = (np.linalg.solve(linear, (centre - warps[..., 2])[..., None])[..., 0] - centre) / (200, 100)
    found = [scales.min(), scales.max(), np.abs(angles).max() / 100, *np.abs(shifts).max(axis=0)]
    assert found == pytest.approx([0.9, 1.1, 0.2, 0.1, 0.1], abs=0.002)
    assert (linear[:, [0, 1], [0, 1]] < 0).mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("options", BACK_ENDS)
def test_brightness_saturates(options):
    bright = Store.from_arrays(np.full((40, 8, 8, 3), 250, np.uint8))
    images, _ = epoch(Loader(bright, 8, STILL | {"brightness": 0.2}, normalize=False, **options))
    assert images.max() == 255 and 199 <= images.min() < 240


def test_autocast_does_not_move_pixels(store):
    with torch.autocast("cpu", torch.bfloat16):
        inside = epoch(Loader(store, 6, True, resident=True))
    assert all(map(torch.equal, inside, epoch(Loader(store, 6, True, resident=True))))


@pytest.mark.parametrize("augment", [True, A.Compose([A.GridDistortion(p=1)])], ids=["warp", "pipeline"])
def test_an_epoch_depends_on_the_seed_and_its_number_alone(store, augment):
    loader = Loader(store, 4, augment, seed=1, threads=1)
    first, second = epoch(loader), epoch(loader)
    other = Loader(store, 7, augment, seed=1, threads=3)
    other.set_epoch(1)
    assert torch.equal(epoch(other)[0], second[0]) and not torch.equal(first[0], second[0])
    assert not torch.equal(epoch(Loader(store, 4, augment, seed=2))[0], first[0])
    copies = epoch(Loader(store.subset([0] * 6), 2, augment))[0]
    assert len(copies.unique(dim=0)) == 6


def test_augmentation_leaves_the_order_alone_and_folds_differ(store):
    orders = [
        np.concatenate(Loader(store, 4, augment, seed=seed).batches(0)).tolist()
        for augment, seed in [(True, (0, 1)), (False, (0, 1)), (True, (0, 2))]
    ]
    assert orders[0] == orders[1] != orders[2] and sorted(orders[0]) == list(range(18))


def test_a_batch_is_never_overwritten_while_any_view_of_it_lives(store):
    loader = Loader(store, 2, True)
    held = [(images[0, 1].numpy(), masks[1], images[0, 1].clone(), masks[1].clone()) for images, masks in loader]
    for _ in range(3):
        assert sum(len(images) for images, _ in loader) == 18
    assert all(np.array_equal(view, copy) and torch.equal(mask, mask_copy) for view, mask, copy, mask_copy in held)


@pytest.mark.parametrize("options", BACK_ENDS)
@pytest.mark.parametrize("channels", [1, 5])
def test_other_channel_counts_and_no_masks(channels, options):
    images, masks = epoch(Loader(Store.from_arrays(noise((9, 9), channels=channels)[None]), 4, COLOUR, **options))
    assert images.shape == (1, channels, 9, 9) and masks.shape == (1, 0, 9, 9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"augment": {"rotation": 5}}, "Did you mean 'rotate'"),
        ({"augment": A.Compose([A.Normalize()])}, "Remove Normalize"),
        ({"augment": {"albumentations": [{"name": "GridDistorsion"}]}}, "Did you mean 'GridDistortion'"),
        ({"augment": {"albumentations": [{"name": "Blur", "limit": 3}]}}, "blur_limit"),
        ({"mean": (124, 116, 104)}, "Divide them by 255"),
        ({"batch_size": 0}, "at least 1"),
    ],
)
def test_mistakes(store, options, cause):
    with pytest.raises(CloudsegError, match=cause):
        next(iter(Loader(store, **options)))
