"""Two COCO files. The predictions are a whole file, as `predict` writes it, or a list of results."""

import io
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.files.listing import Finder, natural
from cloudseg.data.labels.annotations.base import Document, Sheet
from cloudseg.data.labels.annotations.coco import Coco
from cloudseg.data.labels.annotations.documents import expecting, read_json
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape, visible_parts
from cloudseg.geometry import coco, rle
from cloudseg.geometry.resize import Size, show_size
from cloudseg.scoring.metrics import Metric
from cloudseg.scoring.scorer import CaseScore, RleMask, warn_of_no_confidences
from cloudseg.system.errors import CloudsegError, counted, some, warn
from cloudseg.system.names import folded
from cloudseg.tasks import TASKS, task_named

_BOXES = "\0boxes"


class _Object(NamedTuple):
    edges: np.ndarray
    role: Role
    confidence: float | None

    @property
    def is_crowd(self) -> bool:
        return self.role is Role.CROWD


class _Pair(NamedTuple):
    size: Size
    predicted: dict[str, list[_Object]]
    """By class."""
    true: dict[str, list[_Object]]
    boxes: list[_Object]
    """The true objects that have no outline."""


@dataclass(frozen=True)
class PairedCoco:
    images: list[_Pair]
    classes: list[str]
    metric: Metric

    @property
    def has_crowds(self) -> bool:
        return any(each.is_crowd for image in self.images for own in image.true.values() for each in own)

    def case_scores(self) -> list[CaseScore]:
        return [_case_score(image, self.classes, self.metric) for image in self.images]

    def by_pycocotools(self) -> float:
        return _by_pycocotools(self.images, self.classes, self.metric)


def paired_coco(path: Path, truth_path: Path, metric: Metric) -> PairedCoco:
    """The truth's images. Two whole files are matched by their images' and classes' names."""
    with _naming(truth_path):
        content = read_json(truth_path)
        expecting(lambda: content["images"].sort(key=lambda each: natural(str(each["id"]))))  # It decides among ties.
        truth = expecting(partial(Coco.document_of, content))
    with _naming(path):
        results = read_json(path)
        ours = expecting(
            partial(Coco.document_of, content | {"annotations": results} if isinstance(results, list) else results)
        )
    images = [
        _image(name, sheet, truth.sheets[name], path, truth_path)
        for name, sheet in _paired(ours, truth, path, truth_path)
    ]
    used = {name for image in images for side in (image.predicted, image.true) for name in side}
    known = {folded(name) for name in truth.classes}
    own = {name for image in images for name in image.true}
    if len(set(ours.classes)) == 1 == len(own) and folded(ours.classes[0]) not in known:
        images = [image._replace(predicted=dict(zip(own, image.predicted.values()))) for image in images]
        used = own  # Where each has one class, its name does not matter.
    elif strangers := sorted(used - (known or used)):
        raise CloudsegError(f"{path} has classes that {truth_path} lacks: {some(strangers)}. Give them the same names.")
    classes = sorted(used) or [""]
    if any(each.confidence is None for image in images for own in image.predicted.values() for each in own):
        warn_of_no_confidences(metric, path)
    info = results.get("info") if isinstance(results, dict) else None
    if (
        isinstance(info, dict)
        and info.get("task") in TASKS
        and task_named(info["task"]).exclusive
        and not metric.by_objects
    ):
        images, classes = list(map(_with_one_class_a_pixel, images)), [BACKGROUND, *classes]
    return PairedCoco(images, classes, metric)


def _with_one_class_a_pixel(image: _Pair) -> _Pair:
    """As `task=multiclass` reads labels: smaller objects lie on top, and the rest is the class `background`."""

    def flattened(objects: dict[str, list[_Object]], unknown: list[_Object]) -> dict[str, list[_Object]]:
        shapes = [Shape(name, each.edges) for name, own in objects.items() for each in own]
        found = defaultdict(list)
        for shape in visible_parts(sorted(shapes, key=lambda each: -rle.area(each.edges))):
            found[shape.label].append(_Object(shape.edges, Role.AREA, None))
        rest = rle.without(
            np.array([0, math.prod(image.size)]),
            rle.union([*(each.edges for each in shapes), *(each.edges for each in unknown)]),
        )
        return found | {BACKGROUND: [_Object(rest, Role.AREA, None)]}

    return image._replace(predicted=flattened(image.predicted, []), true=flattened(image.true, image.boxes))


@contextmanager
def _naming(place: object) -> Iterator[None]:
    try:
        yield
    except CloudsegError as error:
        raise CloudsegError(f"{place}: {error}. Give a whole COCO file, or results with the truth's ids.") from None


def _paired(ours: Document, truth: Document, path: Path, truth_path: Path) -> list[tuple[str, Sheet]]:
    """Each of the truth's images with its predictions. One file may name folders that the other leaves out."""
    named = [str(name) for name in ours.sheets]
    finders = Finder(named), Finder([name for name in named if "/" not in name])
    lasts = Counter(map(_last_part, map(str, truth.sheets)))
    found = dict[str, Sheet]()
    for name in map(str, truth.sheets):
        for find, spelling in zip(finders, [name, _last_part(name)] if lasts[_last_part(name)] == 1 else [name]):
            with suppress(CloudsegError):
                found.setdefault(name, ours.sheets[find(spelling)])
    missing = [str(name) for name in truth.sheets if name not in found]
    if missing or not found:
        raise CloudsegError(
            f"{path} lacks {counted(len(missing), 'image')} of {truth_path}: {some(missing)}. Predict the same images."
        )
    if (extra := len(ours.sheets) - len(found)) > 0:
        warn(f"{counted(extra, 'image')} of {path} had no truth and went unscored.")
    return list(found.items())


def _last_part(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def _image(name: str, ours: Sheet, theirs: Sheet, path: Path, truth_path: Path) -> _Pair:
    size = theirs.size or ours.size
    if not size or ours.size not in (None, size):
        sizes = " and ".join(show_size(each.size) if each.size else "not given" for each in (ours, theirs))
        raise CloudsegError(f"The sizes of {name} in {path} and {truth_path} are {sizes}. Give both the image's own.")
    predicted, true = _objects(ours, Canvas(size, path)), _objects(theirs, Canvas(size, truth_path))
    predicted.pop(_BOXES, None)
    return _Pair(size, predicted, true, true.pop(_BOXES, []))


def _objects(sheet: Sheet, canvas: Canvas) -> dict[str, list[_Object]]:
    reader = Coco(canvas.image, DataConfig())
    found = defaultdict(list)
    for place, item in sheet.items.items():
        with _naming(f"{canvas.image}, {place}"):
            shape = expecting(partial(reader.shape, item, canvas))
            confidence = expecting(partial(float, item[1]["score"])) if "score" in item[1] else None
            if shape.role is Role.BOX and confidence is not None:
                raise CloudsegError("it has a box and no outline")
        if len(shape.edges):
            found[_BOXES if shape.role is Role.BOX else folded(shape.label)].append(
                _Object(shape.edges, shape.role, confidence)
            )
    return found


def _case_score(image: _Pair, classes: list[str], metric: Metric) -> CaseScore:
    """The pixels that only a box covers count nowhere, as in training. Nor do a crowd's, where objects are counted."""
    true = [each for own in image.true.values() for each in own]
    vague = [*image.boxes, *(each for each in true if each.is_crowd and metric.by_objects)]
    outlined = rle.union([each.edges for each in true if not (each.is_crowd and metric.by_objects)])
    ignored = rle.without(rle.union([each.edges for each in vague]), outlined)

    def predicted(own: list[_Object]) -> RleMask:
        parts = [rle.without(each.edges, ignored) if len(ignored) else each.edges for each in own]
        return RleMask(parts, list(map(_confidence, own)))

    def outlines(own: list[_Object]) -> RleMask:
        return RleMask([each.edges for each in own if not (each.is_crowd and metric.by_objects)])

    ours = [predicted(image.predicted.get(name, [])) for name in classes]
    return CaseScore.of_runs(ours, [outlines(image.true.get(name, [])) for name in classes], metric)


def _confidence(each: _Object) -> float:
    return 1 if each.confidence is None else each.confidence


def _by_pycocotools(images: list[_Pair], classes: list[str], metric: Metric) -> float:
    """pycocotools has a rule of its own for crowds: it passes over an unmatched object that lies mostly in one."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def data_set(sides: list[dict[str, list[_Object]]]) -> Any:
        annotations = list[dict[str, Any]]()
        for (number, image), (label, name) in product(enumerate(images), enumerate(classes)):
            for each in sides[number].get(name, []):
                outline = {"size": list(image.size), "counts": coco.encode(each.edges, image.size)}
                about = {"iscrowd": int(each.is_crowd), "score": _confidence(each), "area": 1, "segmentation": outline}
                annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": label, **about})
        made = COCO()
        made.dataset = {
            "images": [{"id": at, "height": each.size[0], "width": each.size[1]} for at, each in enumerate(images)],
            "categories": [{"id": label} for label in range(len(classes))],
            "annotations": annotations,
        }
        made.createIndex()
        return made

    with redirect_stdout(io.StringIO()):
        judge = COCOeval(
            data_set([each.true for each in images]), data_set([each.predicted for each in images]), "segm"
        )
        judge.params.iouThrs = np.array(metric.ranks_at)
        judge.evaluate()
        judge.accumulate()
    precisions = judge.eval["precision"][..., 0, -1]  # Objects of any area, and up to 100 in an image.
    return float(precisions[precisions >= 0].mean()) if (precisions >= 0).any() else 1.0
