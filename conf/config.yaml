# The defaults. docs/configuration.md describes every key; `cloudseg train --cfg` prints them all.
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

downsample: area
folds: 5
fold: 0
seed: 0
output: runs

trainer:
  epochs: 20
  batch_size: 16
  lr: 2.0e-3
  encoder_lr_scale: 0.5
  warmup: 0.05
  sharp_finish: 0.25
  backend: auto
