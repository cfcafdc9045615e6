# @package _global_
# Airbus Ship Detection under its own metric. It needs a GPU, and has not run on the competition's data.
defaults:
  - override /data: airbus
  - override /backbone: resnet34

resize: 768x768
task: instances

model:
  head: true

rule:
  peak_share: 0.0001  # A ship may cover a few dozen pixels.

trainer:
  epochs: 6
  lr: 1.0e-3
  validate_every: 1000
