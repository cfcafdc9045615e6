# @package _global_
# A light model on a short schedule: for comparing strategies on a CPU.
defaults:
  - override /model: light

resize: 128x192

backbone:
  freeze: 3

trainer:
  epochs: 4
  warmup: 0.08
  cpu_bf16: true
