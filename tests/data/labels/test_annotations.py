"""Each annotation format gives the pixels that its own tool would, for random shapes that also leave the image."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from rasterio import features
from skimage.draw import polygon2mask

import cloudseg
from cloudseg.config.data_schema import DataConfig
from cloudseg.data.finding.layout import discover
from cloudseg.data.labels.formats import ANNOTATIONS
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.helpers import box, noise, save

SIZE = HEIGHT, WIDTH = 30, 40
CLASSES = ["cat", "dog"]
SQUARE = np.array([[5, 5], [25, 5], [25, 25], [5, 25]])
HOLE = np.array([[10, 10], [15, 10], [15, 15], [10, 15]])
RING = box(SIZE, 5, 5, 25, 25) - box(SIZE, 10, 10, 15, 15)


def dump(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


# Each writer saves, for each image, a list of (class, points).


def coco(images, **changes):
    objects = [
        {"image_id": 10 * at, "category_id": 3 + 4 * label, "segmentation": [points.ravel().tolist()]} | changes
        for at, shapes in enumerate(images)
        for label, points in shapes
    ]
    listed = [
        {"id": 10 * at, "file_name": f"C:\\x\\{at}.png", "height": HEIGHT, "width": WIDTH} for at in range(len(images))
    ]
    categories = [{"id": 0, "name": "cat"}, {"id": 3, "name": "cat"}, {"id": 7, "name": "dog"}]
    dump("labels.json", {"images": listed, "categories": categories, "annotations": objects})


def yolo(images):
    dump("data.yaml", "names: [cat, dog]")
    for at, shapes in enumerate(images):
        lines = (" ".join(map(str, [label, *(points / [WIDTH, HEIGHT]).ravel()])) for label, points in shapes)
        dump(f"labels/{at}.txt", "\n".join(lines))


def labelme(images, **changes):
    for at, shapes in enumerate(images):
        drawn = [{"label": CLASSES[label], "points": points.tolist()} | changes for label, points in shapes]
        dump(f"images/{at}.json", {"shapes": drawn, "imagePath": "../../elsewhere.png"})


def _regions(shapes):
    for label, points in shapes:
        outline = {"name": "polygon", "all_points_x": points[:, 0].tolist(), "all_points_y": points[:, 1].tolist()}
        yield {"shape_attributes": outline, "region_attributes": {"kind": CLASSES[label]}}


def via(images):
    dump(
        "via.json",
        {f"{at}.png1": {"filename": f"{at}.png", "regions": list(_regions(each))} for at, each in enumerate(images)},
    )


def via_csv(images):
    with Path("via.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["filename", "region_shape_attributes", "region_attributes"])
        for at, shapes in enumerate(images):
            rows.writerows(
                [f"{at}.png", *map(json.dumps, each.values())] for each in list(_regions(shapes)) or [{1: {}, 2: {}}]
            )


def cvat(images):
    def element(label, points):
        return f'<polygon label="{CLASSES[label]}" points="{";".join(f"{x},{y}" for x, y in points)}"/>'

    body = (
        f'<image name="{at}.png">{"".join(element(*each) for each in shapes)}</image>'
        for at, shapes in enumerate(images)
    )
    dump("annotations.xml", f"<annotations>{''.join(body)}</annotations>")


def _region(points, more=""):
    return (
        f"<Region {more}><Vertices>" + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points) + "</Vertices></Region>"
    )


def imagescope(images):
    for at, shapes in enumerate(images):
        layers = (f'<Annotation Name="{CLASSES[label]}">{_region(points)}</Annotation>' for label, points in shapes)
        dump(f"xml/{at}.xml", f"<Annotations>{''.join(layers)}</Annotations>")


def _feature(geometry, name="cat"):
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": {"classification": {"name": name}}}


def geojson(images):
    for at, shapes in enumerate(images):
        drawn = [_feature(shapely.Polygon(points), CLASSES[label]) for label, points in shapes]
        dump(f"shapes/{at}.geojson", {"type": "FeatureCollection", "features": drawn})


def hubmap(images):
    lines = (
        {
            "id": str(at),
            "annotations": [{"type": CLASSES[label], "coordinates": [points.tolist()]} for label, points in shapes],
        }
        for at, shapes in enumerate(images)
    )
    dump("polygons.jsonl", "\n".join(map(json.dumps, lines)))


def by_pycocotools(points):
    return coco_mask.decode(coco_mask.frPyObjects([points.ravel().tolist()], *SIZE))[..., 0]


def by_opencv(points):
    return cv2.fillPoly(np.zeros(SIZE, np.uint8), [points.astype(np.int32)], 1)


def by_pillow(points):
    image = Image.new("L", SIZE[::-1])
    ImageDraw.Draw(image).polygon(points.ravel().tolist(), outline=1, fill=1)
    return np.asarray(image)


def by_gdal(points):
    return features.rasterize([shapely.Polygon(points)], SIZE)


FILLS = (
    {
        coco: by_pycocotools,
        cvat: by_pycocotools,
        yolo: by_opencv,
        hubmap: by_opencv,
        labelme: by_pillow,
    }
    | dict.fromkeys([via, via_csv, geojson], by_gdal)
    | {imagescope: lambda points: polygon2mask(SIZE, points[:, ::-1])}
)
every_format = pytest.mark.parametrize("writer", FILLS, ids=lambda writer: writer.__name__)


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    for number in range(3):
        save(Path(f"images/{number}.png"), noise(SIZE, number))


def read(**settings):
    return cloudseg.prepare(".", **settings)


def objects_of(store, row, label=0):
    return sorted(sorted(each.tolist()) for each in store.catalog.objects(row)[label].each)


def random_polygon(random):
    angles = np.linspace(0, 2 * np.pi, count := random.integers(3, 9), endpoint=False) + random.random()
    reach = random.uniform(3, 14, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    return random.uniform(1, 29, 2) + reach


@every_format
@pytest.mark.parametrize("seed", range(4))
def test_random_polygons(writer, seed):
    random = np.random.default_rng(seed)
    images = [[(number % 2, random_polygon(random)) for number in range(count)] for count in (12, 3, 0)]
    writer(images)
    store = read(task="instances")
    assert store.classes == CLASSES and len(store) == 3
    for row, label in np.ndindex(3, 2):
        masks = [FILLS[writer](points) for own, points in images[row] if own == label]
        assert objects_of(store, row, label) == sorted(np.flatnonzero(mask).tolist() for mask in masks)
        assert np.array_equal(read()[row][1][label], sum(masks, np.zeros(SIZE)) > 0)
    assert (read(task="multiclass")[0][1].sum(axis=0) == 1).all()


def test_every_format_is_tried_here():
    found = set()
    for writer in FILLS:
        writer([[(0, SQUARE)]] * 3)
        found.add(type(discover(DataConfig(root=".")).labels))
        for file in Path().rglob("*.*"):
            if file.suffix != ".png":
                file.unlink()
    assert {each.title for each in set(ANNOTATIONS) - found} == {"NumPy"}  # The test of Recod.ai's preset has that.


@every_format
def test_a_file_that_is_cut_short_is_named(writer):
    writer([[(0, SQUARE + 0.25), (1, HOLE + 0.25)]] * 3)
    file = max((each for each in Path().rglob("*.*") if each.suffix not in (".png", ".yaml")), key=str)
    file.write_text(file.read_text()[:-7] if writer is not yolo else file.read_text().rpartition(" ")[0])
    with pytest.raises(CloudsegError, match=file.name):
        read()


@every_format
def test_classes_can_be_renamed_dropped_and_ignored(writer):
    writer([[(0, SQUARE), (1, HOLE + 15)]] * 3)
    assert read(rename={"dog": "cat"}).classes == read(rename={"DOG": "background"}).classes == ["cat"]
    assert read(rename={"dog": "ignore"}).ignored(0)[27, 27]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_cocos_runs_and_crowds(is_compressed):
    lengths = np.diff(np.flatnonzero(np.diff(RING.ravel("F"), prepend=0, append=1)), prepend=0).tolist()
    counts = coco_mask.encode(np.asfortranarray(RING))["counts"].decode() if is_compressed else lengths
    coco([[(0, SQUARE)]] * 3, segmentation={"size": SIZE, "counts": counts}, iscrowd=1)
    assert np.array_equal(read()[0][1][0], RING)
    assert np.array_equal(read(task="instances").ignored(0), RING)


def test_an_object_may_have_several_parts():
    parts = HOLE, HOLE + 12
    coco([[(0, SQUARE)]] * 3, segmentation=[part.ravel().tolist() for part in parts])
    labelme([[(0, part) for part in parts]] * 3, group_id=4)
    for at in range(3):
        dump(f"shapes/{at}.geojson", [_feature(shapely.MultiPolygon(list(map(shapely.Polygon, parts))))])
    for name, area in [("coco", 50), ("labelme", 72), ("geojson", 50)]:
        assert list(map(len, objects_of(read(format=name, task="instances"), 0))) == [area]


def test_holes():
    for at in range(3):
        dump(f"shapes/{at}.geojson", _feature(shapely.Polygon(SQUARE, [HOLE])))
        regions = _region(SQUARE) + _region(HOLE, 'NegativeROA="1"')
        dump(f"xml/{at}.xml", f"<Annotations><Annotation>{regions}</Annotation></Annotations>")
    assert all(np.array_equal(read(format=name)[0][1][0], RING) for name in ("geojson", "imagescope"))


@pytest.mark.parametrize(
    ("kind", "points", "drawn"),
    [
        ("circle", [[20, 15], [23, 19]], lambda pen: pen.ellipse([15, 10, 25, 20], fill=1, outline=1)),
        ("rectangle", [[30, 20], [-4, 8]], lambda pen: pen.rectangle([-4, 8, 30, 20], fill=1, outline=1)),
        ("linestrip", [[2, 2], [20, 9], [30, 40]], lambda pen: pen.line([2, 2, 20, 9, 30, 40], fill=1, width=4)),
    ],
)
def test_labelmes_other_shapes(kind, points, drawn):
    labelme([[(0, np.array(points))]] * 3, shape_type=kind)
    drawn(ImageDraw.Draw(image := Image.new("L", SIZE[::-1])))
    assert np.array_equal(read(line_width=4, fill_boxes=kind == "rectangle")[0][1][0], np.asarray(image))


def test_circles_rectangles_lines_and_masks_in_via_and_cvat():
    rows, columns = np.indices(SIZE) + 0.5
    right = [np.hypot(columns - 20, rows - 15) < 6, box(SIZE, 1, 2, 4, 9), box(SIZE, 24, 5, 28, 30)]
    shapes = [
        {"name": "circle", "cx": 20, "cy": 15, "r": 6},
        {"name": "rect", "x": 2, "y": 1, "width": 7, "height": 3},
        {"name": "polyline", "all_points_x": [5, 30], "all_points_y": [26, 26]},
    ]
    dump(
        "via.json",
        [{"filename": f"{at}.png", "regions": [{"shape_attributes": each}]} for at, each in enumerate(shapes)],
    )
    assert np.array_equal([masks[0] for _, masks in read(line_width=4)], right)
    shapes = [
        'mask rle="1, 2, 3" left="4" top="5" width="3" height="2"',
        'box xtl="2" ytl="1" xbr="9" ybr="4"',
        'polyline points="5,26;30,26"',
    ]
    body = "".join(f'<image name="{at}.png"><{each} label="cat"/></image>' for at, each in enumerate(shapes))
    dump("annotations.xml", f"<annotations>{body}</annotations>")
    assert np.array_equal(
        [masks[0] for _, masks in read(format="cvat", line_width=4)], [box(SIZE, 5, 5, 6, 7), *right[1:]]
    )


def test_boxes_alone_are_refused_until_they_are_asked_for():
    coco([[(0, SQUARE)]] * 3, segmentation=[], bbox=[2, 1, 7, 3])
    with pytest.raises(CloudsegError, match="(?s)3 COCO bounding boxes.*fill_boxes"):
        read()
    assert np.array_equal(read(fill_boxes=True)[0][1][0], box(SIZE, 1, 2, 4, 9))


def test_xml_entities_are_not_expanded():
    dump("secret", "cat")
    cvat([[(0, SQUARE)]] * 3)
    text = Path("annotations.xml").read_text().replace('"cat"', '"&a;"')
    for entity in ('"cat"', 'SYSTEM "secret"'):
        dump("annotations.xml", f"<!DOCTYPE annotations [<!ENTITY a {entity}>]>{text}")
        with pytest.raises(CloudsegError, match="entities"):
            read()


def test_no_path_is_followed_out_of_the_folder():
    outside = save(Path("outside.png"), noise(SIZE)).absolute()
    Path("set").mkdir()
    Path("images").rename("set/images")
    coco([[(0, SQUARE)]] * 4)
    for name in (outside, "../outside.png"):
        dump("set/labels.json", Path("labels.json").read_text().replace("C:\\\\x\\\\3.png", str(name)))
        with pytest.raises(CloudsegError, match="outside.png is missing"):
            cloudseg.prepare("set")
    with pytest.warns(CloudsegWarning):
        assert len(cloudseg.prepare("set", skip_bad=True)) == 3


def test_a_class_that_goes_by_its_colour_is_renamed_without_the_hash():
    for at, name in enumerate(["cat", "#00ff40", "#80FF00"]):
        dump(f"images/{at}.json", {"shapes": [{"label": name, "points": SQUARE.tolist()}]})
    assert read(rename={"00FF40": "cat", "#80ff00": "cat"}).classes == ["cat"]


def test_slips_in_a_classs_name_make_no_new_class_and_a_missing_name_is_warned_of():
    for at, name in enumerate(["cat", "\uff43at. ", None]):
        dump(f"images/{at}.json", {"shapes": [{"label": name, "points": SQUARE.tolist()}]})
    with pytest.warns(CloudsegWarning, match="no class while others do"):
        assert read().classes == ["cat", "mask"]
    assert read(rename={"mask": "cat"}).classes == ["cat"]


def test_a_cvat_projects_subsets_may_repeat_their_names():
    body = ""
    for subset, left in (("Train", 2), ("Test", 20)):
        for at in range(3):
            save(Path(f"set/images/{subset}/{at}.png"), noise(SIZE, left + at))
            outline = f"{left},1;{left + 7},1;{left + 7},4;{left},4"
            body += f'<image name="{at}.png" subset="{subset}"><polygon label="cat" points="{outline}"/></image>'
    dump("set/annotations.xml", f"<annotations>{body}</annotations>")
    assert np.array_equal([masks[0] for _, masks in cloudseg.prepare("set")], [box(SIZE, 1, 2, 4, 9)] * 3)


def test_files_beside_their_images_may_repeat_a_stem():
    names = "a.png", "a.jpg", "b.png", "more/b.png"
    for at, (name, label) in enumerate(zip(names, ("a.png", "a.jpg", "b", "more/b"))):
        save(Path(f"set/annotated/{name}"), noise(SIZE, at))
        dump(f"set/annotated/{label}.json", {"shapes": [{"label": "cat", "points": (HOLE + at).tolist()}]})
    store = cloudseg.prepare("set")
    assert {name: masks[0].any(axis=1).argmax() - 10 for name, (_, masks) in zip(store.ids, store)} == dict(
        zip(names, range(4))
    )
