# @package _global_
# Drawn cloud scenes in the competition's layout, with a small model and a schedule that needs no download.
defaults:
  - clouds
  - override /model: light
  - _self_

resize: 128x192

data:
  name: demo
  demo_images: 150
  demo_size: 420x630

backbone:
  name: tu-resnet10t
  pretrained: false

model:
  args: {encoder_depth: 4, channels: 32}

trainer:
  epochs: 6
  batch_size: 8
  lr: 3.0e-3
  encoder_lr_scale: 1.0
