# @package _global_
# Drawn cloud scenes in the competition's layout, with a small model and a schedule that needs no download.
defaults:
  - clouds
  - _self_
  - override /backbone: resnet10
  - override /model: light

resize: 128x192

data:
  name: demo
  demo_images: 150
  demo_size: 420x630

backbone:
  pretrained: false

trainer:
  epochs: 6
  batch_size: 8
  lr: 3.0e-3
  encoder_lr_scale: 1.0
