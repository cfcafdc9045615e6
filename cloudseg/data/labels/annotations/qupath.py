"""What QuPath means by the features that it exports: some only bound the part of a slide that was worked on."""

from collections.abc import Mapping, Sequence
from typing import Any

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.labels.annotations.shapes import Role, Shape
from cloudseg.system.names import folded

_DETECTIONS = ("cell", "detection", "tile")


def as_qupath_means(
    shapes: list[Shape], properties: Sequence[Mapping[str, Any]], geometries: Sequence[Any]
) -> list[Shape]:
    """The shapes with their roles. A class that ends in a star is none, and `Ignore*` is left to `ClassNames`.

    A region is `Region*`, or an annotation without a class that lies round detections or shapes with a class.
    """
    import shapely

    kinds = [each.get("objectType") or each.get("object_type") for each in properties]
    inner = [each for each, shape, kind in zip(geometries, shapes, kinds) if shape.label or kind in _DETECTIONS]
    tree = shapely.STRtree(shapely.centroid(inner) if inner and "annotation" in kinds else [])

    def meant(shape: Shape, own: Mapping[str, Any], kind: str | None, geometry: Any) -> Shape:
        name = folded(shape.label) if kind or "classification" in own else None
        if name == "region*" or (kind == "annotation" and not name and len(tree.query(geometry, "covers"))):
            return shape._replace(role=Role.REGION)
        return shape._replace(label=BACKGROUND) if name and name.endswith("*") and name != "ignore*" else shape

    return list(map(meant, shapes, properties, kinds, geometries))
