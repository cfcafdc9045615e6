# @package _global_
# HuBMAP, Hacking the Kidney. Each slide is read by window, and is scored as one image.
resize: 0.25x
tiers: [0.5x, 0.25x]

tiles:
  mode: random
  size: 256x256
  step: 192
  per_image: 4

data:
  name: hubmap_kidney
  kaggle: hubmap-kidney-segmentation
  search: [data]
  places: {labels: [train.csv], images: [train], test_images: [test]}
  headers:
    - {id_column: id, rle_column: encoding}
  submission_columns: [id, predicted]
  id_pattern: ([^/]+)\.tiff?$
  bands: [0, 1, 2]  # Some slides have a page for each colour.
  scenes: true
