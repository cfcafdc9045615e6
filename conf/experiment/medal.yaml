# @package _global_
# The highest score of the presets, within an hour on two cores. docs/competitions.md says what each part adds.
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
    dropout: 0.25
    heads:  # The transformer's blocks that each head reads. @1.5 is for the image at 336x504.
      - [3, 6, 3@1.5, 6@1.5]
      - [4, 8, 8@1.5, 10@1.5]
      - [4, 8, 2@1.5, 4@1.5]
      - [3, 8, 4@1.5, 10@1.5]
      - [4, 6, 3@1.5, 8@1.5]

augment:
  cutmix: 0.7

trainer:
  epochs: 12
  batch_size: 32
  lr: 4.0e-3
  weight_decay: 0.05
  warmup: 0.08
  sharp_finish: 0.15
  cpu_bf16: true
  validate_every: 1000

predict:
  flips: true

rule:
  relative: true
  peak_share: 0.05
