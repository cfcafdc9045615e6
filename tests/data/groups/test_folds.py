from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cloudseg import CloudsegError
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog, Entry
from cloudseg.data.groups.dealing import dealt
from cloudseg.data.groups.folds import make_folds, read_folds


def catalog(count, group=lambda index: None):
    present = np.random.default_rng(0).random((count, 3)) < [0.5, 0.3, 0.1]
    entries = [
        Entry(f"{index}.jpg", (1, 1), "", (1, 1), dict.fromkeys(np.flatnonzero(row), b""), True, group(index))
        for index, row in enumerate(present)
    ]
    return Catalog(entries, Target(tuple("abc")))


def test_every_label_set_is_spread_evenly():
    data = catalog(503)
    folds = make_folds(data, 5)
    assert np.ptp(np.bincount(folds)) == 1
    for label_set in np.unique(data.presence, axis=0):
        assert np.ptp(np.bincount(folds[(data.presence == label_set).all(axis=1)], minlength=5)) <= 1


def test_the_order_of_images_changes_nothing():
    data = catalog(50)
    assert np.array_equal(make_folds(replace(data, entries=data.entries[::-1]), 5)[::-1], make_folds(data, 5))


def test_groups_are_never_split():
    folds = make_folds(catalog(200, lambda index: str(index // 5)), 4).reshape(40, 5)
    assert (folds == folds[:, :1]).all() and np.ptp(np.bincount(folds.ravel())) <= 10
    assert set(dealt(catalog(20, lambda index: str(index % 2)), 5)) == {0, 1}


def test_own_folds():
    Path("folds.csv").write_text("My folds\n;Image Id;KFold\n0;2;1\n1;0;10.0\n2;1.jpg;2\n3;other;1", "utf-16")
    assert read_folds(Path("folds.csv"), catalog(3)).tolist() == [2, 1, 0]


def test_bad_folds_are_all_named():
    Path("folds.csv").write_text("image,fold\n0,0\n0,1\n1,#N/A\n")
    with pytest.raises(CloudsegError, match=r"(?s)line 3 \(0\).*line 4 \(1\).*2.jpg: it has no fold"):
        read_folds(Path("folds.csv"), catalog(3))
