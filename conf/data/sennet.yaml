# @package _global_
# SenNet + HOA, Hacking the Human Vasculature in 3D. Each kidney's folder of slices is a volume.
resize: 512x512
tiers: [1024x1024, 512x512]
metric: surface_dice:0
folds: 3  # There are three kidneys.

data:
  name: sennet
  kaggle: blood-vessel-segmentation
  search: [data]
  places: {labels: [train_rles.csv], images: [train], test_images: [test]}
  pattern: images/*.tif
  id_pattern: ([^/]+)/images/(\d+)\.tif$
  group_pattern: .*?(kidney_\d+).*
  known_bad: [kidney_3_dense_*]  # It has no images of its own.
  submission_columns: [id, rle]
  order: rows
  rle_empty: "1 0"
  volumes: true
  voxel_size: 50x50x50um
  window: each
