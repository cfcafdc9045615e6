# @package _global_
# Vesuvius Challenge, Ink Detection. A fragment is a folder of 65 slices, and those around its surface are the bands.
resize: native
tiers: [native, 0.5x]
metric: fbeta:0.5

tiles:
  mode: random
  size: 224x224
  step: 112
  per_image: 64

data:
  name: vesuvius
  kaggle: vesuvius-challenge-ink-detection
  search: [data]
  places: {masks: [train/*/inklabels.png], test_images: [test]}
  submission_columns: [Id, Predicted]
  order: rows
  band_files:
    - surface_volume/27.tif
    - surface_volume/28.tif
    - surface_volume/29.tif
    - surface_volume/30.tif
    - surface_volume/31.tif
    - surface_volume/32.tif
    - surface_volume/33.tif
    - surface_volume/34.tif
  window: [0, 65535]
  mask_file: inklabels.png
  valid_file: mask.png
  scenes: true
