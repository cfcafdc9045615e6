"""Label files of formats that cloudseg does not read, so that an error can name what was found."""

import re

_PICKLES = "pickles, which are never loaded; save their arrays with np.save"
_BY_SUFFIX = {
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth"), _PICKLES),
    "_seg.npy": "Cellpose's _seg.npy, which are pickles and are never loaded; have Cellpose save its masks as PNG",
    ".ppm.gz": "compressed images, which have to be unpacked",
    ".nii": "NIfTI volumes",
    ".nrrd": "NRRD volumes",
    ".mha": "MetaImage volumes",
    ".mhd": "MetaImage volumes",
    ".shp": "shapefiles, which ogr2ogr turns into GeoJSON",
    ".gpkg": "GeoPackages, which ogr2ogr turns into GeoJSON",
    ".tfrecord": "TFRecords",
    ".tfrec": "TFRecords",
    ".parquet": "Parquet tables",
    ".roi": "ImageJ regions",
    ".zip": "archives, which have to be unzipped",
    ".tar": "archives, which have to be unpacked",
    ".7z": "archives, which have to be unpacked",
    ".rar": "archives, which have to be unpacked",
}
_BY_TEXT = {
    r"^.?NUMPY.{0,20}'descr': '\|O'": _PICKLES,
    r"<bndbox>": "Pascal VOC's bounding boxes, which have no outlines",
    r"<ASAP_Annotations": "ASAP's XML",
    r"<polygon>\s*(<username>.*?)?<pt>": "the XML of MIT's LabelMe",
    r"PASCAL Annotation Version": "PASCAL's bounding boxes, which have no outlines",
    r'"segments_info"': "COCO's panoptic JSON",
    r'"geometryType"|"classTitle"': "Supervisely's JSON",
    r'"polygonlabels"|"brushlabels"|"from_name"': "Label Studio's JSON, which can also be exported as COCO",
    r'"imgHeight"': "Cityscapes' polygons",
    r'"vid_list"|"data_format_version"': "a project of VIA 3",
    r'^\s*\[\s*\{[^\0]*"image_id"': "COCO results, which do not name their images",
}


def unread_kind(name: str, text: str) -> str | None:
    """What a file is, from its name and the text at its ends."""
    by_suffix = (kind for suffix, kind in _BY_SUFFIX.items() if name.lower().endswith((suffix, f"{suffix}.gz")))
    return next(by_suffix, None) or next((kind for mark, kind in _BY_TEXT.items() if re.search(mark, text)), None)
