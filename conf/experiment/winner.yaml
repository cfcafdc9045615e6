# @package _global_
# The published settings of the competition's winner. It needs a GPU.
defaults:
  - override /loss: bce_dice

resize: 384x576

model:
  head: true

loss:
  head: 0.1
  smooth: 0

trainer:
  epochs: 20
  lr: 2.5e-4
  encoder_lr_scale: 0.1
  warmup: 0.3  # One cycle: up for three tenths of the steps, then down.
  sharp_finish: 0

predict:
  flips: true
