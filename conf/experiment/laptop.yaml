# @package _global_
# The best score that we found for about 20 minutes on two CPU cores. docs/recipes.md says what each part adds.
defaults:
  - override /model: light

resize: 256x384

backbone:
  freeze: 3

model:
  head: true

trainer:
  epochs: 8
  warmup: 0.08
  cpu_bf16: true
  validate_every: 4

predict:
  flips: true
