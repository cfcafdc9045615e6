"""`max_held_out` scores fewer cases, and lets none of the others into training."""

import re

import pytest

from cloudseg.system.errors import CloudsegError
from tests.guarantees.conftest import draw, train
from tests.helpers import same_weights


def test_the_model_is_the_same_and_fewer_images_are_scored(capsys):
    draw(count=16)
    whole, part = train(), train("max_held_out=3")
    assert len(whole.oof) == 8 and len(part.oof) == 3 and set(part.oof) < set(whole.oof)
    assert whole.path != part.path and re.findall(r"training on (\d+)", capsys.readouterr().out) == ["8", "8"]
    assert same_weights(whole, part)


def test_it_is_refused_with_all_folds():
    draw()
    with pytest.raises(CloudsegError, match="max_held_out is for one fold"):
        train("max_held_out=3", "fold=all")
