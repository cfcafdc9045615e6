# @package _global_
# Severstal: Steel Defect Detection, in either of its two layouts.
resize: 128x800
tiers: [256x1600, 128x800, 64x400]

data:
  name: severstal
  headers:
    - {id_column: ImageId_ClassId, class_column: ImageId_ClassId}
    - {class_column: ClassId}
  kaggle: severstal-steel-defect-detection
  search: [data]
