"""What labelling tools mean beyond their shapes, and outlines that would take too long."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely

import cloudseg
from cloudseg.data.cases.packed import unpack
from cloudseg.geometry import polygons, rle
from cloudseg.system.errors import CloudsegError
from tests.guarantees.conftest import write
from tests.helpers import box, noise, offers
from tests.volumes.conftest import made

SMALL, LARGE = (2, 2, 8, 8), (12, 12, 22, 22)


def read(suffix, content, count=3, **settings):
    for number in range(count):
        write(f"set/{number}.png", noise((32, 32), number))
        made(f"set/{number}.{suffix}").write_text(content if isinstance(content, str) else json.dumps(content))
    return cloudseg.prepare("set", **settings)


def areas(store, at=0):
    return dict(zip(store.classes, store[at][1].sum(axis=(1, 2)).tolist()))


def feature(bounds, **properties):
    return {"type": "Feature", "geometry": shapely.box(*bounds).__geo_interface__, "properties": properties}


@pytest.mark.parametrize(("key", "values"), [("landuse", ("forest", "water")), ("CODE_18", (311, 512))])
def test_a_property_that_may_be_the_class_is_asked_about(key, values):
    features = [feature(bounds, fid=at, truncated=at, **{key: values[at]}) for at, bounds in enumerate([SMALL, LARGE])]
    with pytest.raises(CloudsegError, match="may be their classes") as error:
        read("geojson", features)
    assert offers(error.value) == [[f"data.class_column={key}"], ["data.classes=[mask]"]]
    assert areas(read("geojson", features, class_column=key)) == {str(values[0]): 36, str(values[1]): 100}
    assert areas(read("geojson", features, classes=["mask"])) == {"mask": 136}


@pytest.mark.parametrize("parent", [{}, {"classification": {"name": "Region*"}}])
def test_qupaths_region_bounds_what_is_scored(parent):
    cells = [feature(each, objectType="cell") for each in (SMALL, LARGE)]
    store = read("geojson", [feature((0, 0, 32, 24), objectType="annotation", **parent), *cells])
    assert areas(store) == {"mask": 136} and np.array_equal(store.ignored(0), box((32, 32), 24, 0, 32, 32))


def region(bounds, further=""):
    points = "".join(f'<Vertex X="{x - 0.5}" Y="{y - 0.5}"/>' for x, y in shapely.box(*bounds).exterior.coords)
    return f"<Region {further}><Vertices>{points}</Vertices></Region>"


def test_imagescopes_texts_holes_and_islands():
    regions = (
        region(SMALL, 'Text="Benign"') + region(LARGE, 'Text="Invasive"') + region((14, 14, 20, 20), 'NegativeROA="1"')
    )
    regions += region((16, 16, 18, 18), 'Text="invasive"')
    store = read("xml", f'<Annotations><Annotation Name="">{regions}</Annotation></Annotations>')
    assert areas(store) == {"Benign": 36, "Invasive": 100 - 36 + 4}


def cvat(*tracks):
    text = ""
    for bounds, further in tracks:
        points = ";".join(f"{x},{y}" for x, y in shapely.box(*bounds).exterior.coords)
        text += f'<track label="car" {further}><polygon frame="0" outside="0" points="{points}"/></track>'
    made("set/annotations.xml").write_text(f"<annotations>{text}</annotations>")


def test_cvats_subsets_and_groups():
    for subset in ("Train", "Validation"):
        write(f"set/images/{subset}/frame_000000.PNG", noise((32, 32), len(subset)))
    grouped = 'task_id="2" subset="Validation" group_id="1"'
    cvat((SMALL, 'task_id="1" subset="Train"'), (SMALL, grouped), (LARGE, grouped))
    store = cloudseg.prepare("set", task="instances")
    assert [[rle.area(unpack(each)) for each in entry.objects[0]] for entry in store.catalog.entries] == [[36], [136]]
    cvat((SMALL, 'task_id="1" subset="Train"'), (LARGE, 'task_id="2" subset="Train"'))
    with pytest.raises(CloudsegError, match="export each task by itself"):
        cloudseg.prepare("set")


def test_cvats_brush_masks_are_no_crowds():
    write("set/0.png", noise((32, 32)))
    shape = {"image_id": 0, "category_id": 1, "iscrowd": 1, "segmentation": {"size": [32, 32], "counts": [5, 9, 1010]}}
    content = {
        "images": [{"id": 0, "file_name": "0.png"}],
        "annotations": [shape | {"attributes": {"occluded": False}}],
    }
    Path("set/instances_default.json").write_text(json.dumps(content))
    assert areas(cloudseg.prepare("set", task="instances")) == {"1": 9}


@pytest.mark.parametrize("form", ["labelme", "Polygon", "LineString"])
def test_an_endless_zigzag_is_refused(form):
    points = np.random.default_rng(0).uniform(-3000, 3000, (20_000, 2)).tolist()
    geometry = {"type": form, "coordinates": [points] if form == "Polygon" else points}
    content = (
        {"shapes": [{"label": "a", "points": points}]}
        if form == "labelme"
        else {"type": "Feature", "geometry": geometry}
    )
    with pytest.raises(CloudsegError, match="over the limit"):
        read("json", content, 1)


def test_a_long_line_is_drawn_as_in_one_piece():
    points = (
        np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=0) * [1, 3] + np.arange(200)[:, None] * [4, 0] + 150
    )
    whole = polygons.fill_geometry(shapely.LineString(points).buffer(2, cap_style="flat"), (300, 1000))
    assert len(
        np.setxor1d(rle.pixels(whole), rle.pixels(polygons.fill_line(points, 4, (300, 1000))))
    ) < 0.002 * rle.area(whole)


def test_nested_yaml_aliases_are_refused():
    levels = "".join(f"a{n}: &a{n} [{','.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10))
    made("set/data.YAML").write_text(f"a0: &a0 [x]\n{levels}names: *a9\n")
    with pytest.raises(CloudsegError, match="aliases"):
        read("txt", "0 .1 .1 .5 .1 .5 .5")
