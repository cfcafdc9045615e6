# @package _global_
# CamVid's eleven classes, trained on `train` and scored on `val`, in a quarter of an hour on a CPU.
defaults:
  - override /data: camvid
  - override /model: slim
  - override /loss: lovasz

tiles:
  mode: random
  size: 192x256
  per_image: 2

model:
  args: {channels: [128, 96, 64, 48]}

backbone:
  freeze: 2

loss:
  class_weights: balanced

augment:
  shift: 0
  scale: 0.2
  rotate: 0
  brightness: 0.1
  contrast: 0.2

trainer:
  epochs: auto  # As many as fit. For all folds, or to set a number, change max_minutes too.
  max_minutes: 15
  batch_size: 6
  lr: 3.0e-3
  cpu_bf16: true
  validate_every: 1000

predict:
  flips: true
  vflip: false
