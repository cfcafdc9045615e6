# @package _global_
# Vesuvius Challenge, Surface Detection. Each TIFF file is a cube of a scroll, and the submission is a zip of such files.
resize: native
tiers: [native, 0.5x]
metric: vesuvius_surface

tiles:
  mode: random
  size: 160x160
  step: 120

data:
  name: vesuvius_surface
  kaggle: vesuvius-challenge-surface-detection
  search: [data]
  places: {images: [train_images], masks: [train_labels], test_images: [test_images]}
  volumes: true
  values: {1: surface}
  ignore: [2]
  window: [0, 255]
  submission_zip: true
