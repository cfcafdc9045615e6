# @package _global_
# UW-Madison GI Tract under its whole metric. Each day's scan is a volume, and each slice is seen with its neighbours.
defaults:
  - override /data: uw_madison
  - override /model: slim
  - override /loss: bce_dice_present

metric: uw_madison
resize: 256x256

data:
  volumes: true
  voxel_size: 3x1.5x1.5mm
  note: null

slices:
  neighbours: 2

augment:
  hflip: 0.0
  rotate: 10
  brightness: 0.1
  contrast: 0.2

trainer:
  validate_every: 5
