# The presets that a command starts with. The keys and their defaults are in cloudseg/config/, and
# `cloudseg train --cfg` prints them all.
defaults:
  - cloudseg_schema
  - _self_
  - model: unet
  - backbone: resnet18
  - loss: bce_dice
  - augment: default
  - tiles: none
  - data: clouds
  - experiment: null
