# @package _global_
# SenNet as it was won: stacks of three slices along all three axes. At its real size it needs a GPU.
defaults:
  - override /data: sennet
  - override /model: slim
  - override /loss: bce_dice_present

resize: native

slices:
  axes: all

tiles:
  mode: random
  size: 512x512
  per_image: 1
  step: 384

augment:
  turn: 0.5
  brightness: 0.1
  contrast: 0.2

trainer:
  with_mask: 0.33
  validate_every: 1000  # A kidney has billions of voxels.
