"""Masks in 3-D and their metrics, against SciPy, DeepMind's surface-distance and plain loops."""

import math

import numpy as np
import pytest
import surface_distance
from scipy import ndimage
from scipy.spatial.distance import directed_hausdorff
from skimage.metrics import variation_of_information

from cloudseg.config.schema import VOLUME_METRICS
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import pack
from cloudseg.geometry import solids
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.solids import Mask3D
from cloudseg.kinds import kind_named
from cloudseg.kinds.volume.entry import Volume
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.metrics import METRICS, metric_named, score_of
from cloudseg.scoring.rule import Decision, Rule
from cloudseg.scoring.scorer import CaseScore

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def blobs(random, shape, share=0.25):
    field = ndimage.gaussian_filter(random.random(shape), random.choice([0.1, 1, 2]))
    return field > np.quantile(field, 1 - share)


def pair(seed):
    random = np.random.default_rng(seed)
    grid = Grid(tuple(random.integers(3, 18, 3).tolist()), tuple(random.uniform(0.3, 3, 3).round(3).tolist()))
    return grid, blobs(random, grid.shape), blobs(random, grid.shape, 0.1)


def score(name, grid, *volumes):
    """Each volume is (predicted masks, true masks)."""
    metric = metric_named(name)
    points = [metric.points(*([Mask3D.of(mask, grid) for mask in side] for side in each)) for each in volumes]
    return score_of(metric.as_published, np.array(points))


@pytest.fixture(params=[1 << 24, 300], ids=["whole", "in blocks"])
def _blocks(request, monkeypatch):
    monkeypatch.setattr(solids, "_BLOCK", request.param)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("seed", range(12))
def test_surface_metrics_equal_deepminds(seed):
    grid, ours, theirs = pair(seed)
    found = surface_distance.compute_surface_distances(theirs, ours, grid.spacing)
    volume = [ours], [theirs]
    assert score("volume_dice", grid, volume) == pytest.approx(surface_distance.compute_dice_coefficient(theirs, ours))
    assert score("hausdorff95", grid, volume) == pytest.approx(surface_distance.compute_robust_hausdorff(found, 95))
    for tolerance in (0, 0.7005, 2.0005):
        expected = surface_distance.compute_surface_dice_at_tolerance(found, tolerance)
        assert score(f"surface_dice:{tolerance}", grid, volume) == pytest.approx(expected)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("seed", range(12))
def test_parts_equal_scipys(seed):
    grid, _, mask = pair(seed)
    solid = Mask3D.of(mask, grid)
    labels, count = ndimage.label(mask, np.ones((3, 3, 3)))
    assert len(set(zip(labels.ravel(), solid.numbered().ravel()))) == count + 1 == solid.numbered().max() + 1
    sizes = np.bincount(labels.ravel())[1:]
    assert np.array_equal(solid.without_small(0.3).mask(), np.r_[False, sizes >= 0.3 * sizes.max()][labels])
    for axis in range(3):
        assert np.array_equal(solid.profiles[axis], np.moveaxis(mask, axis, 0).sum((1, 2)))
    assert mask.ravel()[solid.sample(20)].all()


def test_what_empty_sides_score():
    grid = Grid((2, 3, 6), (1, 1, 1))
    full, empty = np.ones(grid.shape, bool), np.zeros(grid.shape, bool)
    right, blank = ([full], [full]), ([empty], [empty])
    for lost in (([empty], [full]), ([full], [empty])):
        assert (
            score("volume_dice", grid, right, lost, blank) == score("surface_dice:1", grid, right, lost, blank) == 0.5
        )
        assert score("hausdorff95", grid, right, lost, blank) == 3.5
    assert (score("volume_dice", grid, blank), score("hausdorff95", grid, blank)) == (1, 0)


def test_uw_madison_as_its_grader_defines_it():
    random = np.random.default_rng(0)
    grid = Grid((6, 11, 9))
    volumes = [[[blobs(random, grid.shape, 0.08) for _ in range(3)] for _ in range(2)] for _ in range(3)]
    nothing = [np.zeros(grid.shape, bool)] * 3
    volumes += [[nothing, nothing], [nothing, volumes[0][1]]]
    dices, distances = [], []
    for ours, theirs in np.array(volumes):
        pairs = zip(ours.reshape(-1, 11, 9), theirs.reshape(-1, 11, 9))
        dices += [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs if a.any() or b.any()]
        a, b = (np.argwhere(each.any(axis=0)) / grid.shape for each in (ours, theirs))
        if len(a) and len(b):
            distances.append(max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]) / math.sqrt(3))
        elif len(a) or len(b):
            distances.append(1)
    assert score("uw_madison", grid, *volumes) == pytest.approx(0.4 * np.mean(dices) + 0.6 * (1 - np.mean(distances)))


def test_the_schema_knows_every_metric_by_volume():
    assert set(VOLUME_METRICS) == {name for name, each in METRICS.items() if each.by_volume}


@pytest.mark.parametrize("name", [*VOLUME_METRICS, "iou"])
@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
def test_every_rule_is_scored_as_its_masks_would_be(name, task):
    random = np.random.default_rng(0)
    grid, metric = Grid((5, 8, 9), (2, 1, 0.5)), metric_named(name)
    true = np.array([blobs(random, grid.shape) for _ in range(2)])
    rles = {label: pack(Mask3D.of(mask, grid).edges) for label, mask in enumerate(true)}
    catalog = Catalog(
        [Volume("a", grid.shape, "", grid.shape, rles, grid=grid)], Target.of(task, "ab"), kind=kind_named("volume")
    )
    family, truth = family_for(catalog, None, name), Truth.of(catalog, 0, None, metric)
    maps = (random.random(true.shape) ** 4 * 200 + 55 * true).astype(np.uint8)
    evidence = Evidence(maps, np.array([0.3, 0.8]))
    counts = ThresholdCounts.of(0, evidence, truth, metric, family)
    for _ in range(8):
        choices = np.resize(random.integers(len(family.candidates), size=2 if family.by_class else 1), 2)
        rule = Rule(choices, random.random(2) * family.by_class, np.zeros(2), family=family)
        rule = Rule.from_dict(rule.to_dict(catalog.classes))
        assert rule.points(counts, metric)[0] == pytest.approx(
            CaseScore.of(Decision(rule, evidence), truth, metric).points
        )


@pytest.mark.parametrize("seed", range(12))
def test_the_vesuvius_score_is_in_voxels_whatever_the_spacing(seed):
    grid, ours, theirs = pair(seed)
    ours = ours * bool(seed)
    parts = [ndimage.label(each, np.ones((3, 3, 3)))[0][ours | theirs] for each in (ours, theirs)]
    apart = surface_distance.compute_surface_distances(theirs, ours, (1, 1, 1)) if seed else None
    near = surface_distance.compute_surface_dice_at_tolerance(apart, 2) if seed else 0
    right = (near + 1 / (1 + 0.3 * variation_of_information(*parts).sum())) / 2
    assert score("vesuvius_surface", grid, ([ours], [theirs])) == pytest.approx(right, abs=1e-6)
