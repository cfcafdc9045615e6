# @package _global_
# The highest score of the presets, within an hour on two cores. docs/recipes.md says what each part adds.
defaults:
  - override /backbone: dinov2_base
  - override /model: multi_probe
  - override /loss: bce
  - override /augment: flips

resize: 256x384

backbone:
  stored: all

model:
  args:
    cells: 12
    dropout: 0.25
    second: tu-vit_small_patch14_dinov2.lvd142m
    heads:  # The blocks that each head reads. The base model sees the image at 224x336, and the small one at 336x504.
      - [3@0.875, 6@0.875]
      - [4@0.875, 8@0.875]
      - [8@0.875, second/3@1.3, second/6@1.3]
      - [6@0.875, second/4@1.3, second/8@1.3]
      - [second/3@1.3, second/4@1.3, second/6@1.3, second/8@1.3]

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
