import numpy as np
import pytest
import torch

from cloudseg.geometry.flips import ALL_FLIPS, Flippable, flipped, sum_over_flips


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_maps_are_turned_back_before_they_are_added_and_weights_count(kind):
    image = kind(np.arange(6.0).reshape(1, 1, 2, 3))
    corner = kind(np.array([[[[8.0, 0, 0], [0, 0, 0]]]]))
    follows = Flippable(lambda flip: [(flipped(image, flip), 1.0)], ALL_FLIPS, weight=3)
    stays = Flippable(lambda flip: [(corner, 0.0)], ALL_FLIPS, lambda maps: maps / 2)
    total = sum_over_flips([follows, stays])
    assert np.asarray(total.maps)[0, 0].tolist() == [[4, 12, 28], [40, 48, 64]]
    assert (total.terms, total.head) == (16, 0.75)
