# @package _global_
# The best score in an hour on two cores. docs/recipes.md says what each part adds.
defaults:
  - override /backbone: dinov2_small
  - override /model: multi_probe
  - override /loss: bce
  - override /augment: flips

resize: 224x336

backbone:
  stored: all

model:
  args:
    cells: 12
    heads:
      - [3, 6, 3@1.5, 6@1.5]

augment:
  cutmix: 0.5

trainer:
  epochs: 12
  batch_size: 32
  lr: 4.0e-3
  weight_decay: 0.05
  warmup: 0.08
  cpu_bf16: true
  validate_every: 1000

predict:
  flips: true

rule:
  relative: true
  peak_share: 0.05
