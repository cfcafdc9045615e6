# @package _global_
# For a CPU. docs/competitions.md has its score.
defaults:
  - override /model: light

resize: 256x384

backbone:
  freeze: 3

trainer:
  epochs: 10
  warmup: 0.08
  cpu_bf16: true
  validate_every: 5

predict:
  flips: true
