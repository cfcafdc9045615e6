# @package _global_
# The 2018 Data Science Bowl under its own metric, in a quarter of an hour on a CPU.
defaults:
  - override /data: dsb2018
  - override /model: slim

resize: native
task: instances

tiles:
  mode: random
  size: 128x128
  step: 96
  per_image: 8

model:
  args: {encoder_depth: 4, channels: [96, 64, 48, 32]}

augment:
  scale: 0.25
  shift: 0
  rotate: 20
  brightness: 0.05
  contrast: 0.3

trainer:
  epochs: auto  # As many as fit. For all folds, or to set a number, change max_minutes too.
  max_minutes: 15
  batch_size: 8
  lr: 3.0e-3
  cpu_bf16: true
  validate_every: 1000

predict:
  flips: true
