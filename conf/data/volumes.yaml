# @package _global_
# Any volumes with label volumes. Each slice is resized; experiment=auto plans a spacing and crops instead.
resize: 256x256
tiers: [512x512, 256x256, 128x128, 64x64]
metric: volume_dice

data:
  name: volumes

augment:  # An organ has its side and its way up.
  hflip: 0.0
  vflip: 0.0
