# @package _global_
# A small head on the stored output of a frozen DINOv2. docs/stored-layers.md says how it works.
defaults:
  - override /backbone: dinov2_small
  - override /model: probe
  - override /augment: flips

resize: 224x336

backbone:
  stored: all

model:
  args:
    cells: 12

trainer:
  epochs: 4
  batch_size: 32
  lr: 4.0e-3
  weight_decay: 0.05
  warmup: 0.08
  cpu_bf16: true
  validate_every: 1000

predict:
  flips: true
