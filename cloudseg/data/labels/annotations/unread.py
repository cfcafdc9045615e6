"""Label files of formats that cloudseg does not read, so that an error can name what was found."""

import re

_BY_SUFFIX = {
    ".mat": "MATLAB files",
    ".nii": "NIfTI volumes",
    ".nrrd": "NRRD volumes",
    ".mha": "MetaImage volumes",
    ".mhd": "MetaImage volumes",
    ".h5": "HDF5 files",
    ".hdf5": "HDF5 files",
    ".shp": "shapefiles, which ogr2ogr turns into GeoJSON",
    ".gpkg": "GeoPackages, which ogr2ogr turns into GeoJSON",
    ".tfrecord": "TFRecords",
    ".tfrec": "TFRecords",
    ".parquet": "Parquet tables",
    ".roi": "ImageJ regions",
    ".ppm": "Netpbm images",
    ".pgm": "Netpbm images",
    ".zip": "archives, which have to be unzipped",
    ".tar": "archives, which have to be unpacked",
    ".7z": "archives, which have to be unpacked",
    ".rar": "archives, which have to be unpacked",
}
_BY_TEXT = {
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
    by_suffix = (kind for suffix, kind in _BY_SUFFIX.items() if name.lower().removesuffix(".gz").endswith(suffix))
    return next(by_suffix, None) or next((kind for mark, kind in _BY_TEXT.items() if re.search(mark, text)), None)
