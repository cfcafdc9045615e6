# @package _global_
# TGS Salt under its own metric, in a quarter of an hour on a CPU.
defaults:
  - override /data: tgs_salt
  - override /model: slim
  - override /loss: lovasz

resize: native

model:
  head: true
  args: {encoder_depth: 4, channels: [96, 64, 32, 16]}

backbone:
  freeze: 1

augment:  # Up and down differ in a seismic image.
  vflip: 0.0
  rotate: 0
  shift: 0
  scale: 0.05
  brightness: 0.05
  contrast: 0.1

trainer:
  epochs: auto  # As many as fit. For all folds, or to set a number, change max_minutes too.
  max_minutes: 15
  lr: 2.0e-3
  encoder_lr_scale: 0.4
  weight_decay: 0.05
  cpu_bf16: true
  validate_every: 1000

predict:
  flips: true
  vflip: false
