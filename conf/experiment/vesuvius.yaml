# @package _global_
# Vesuvius ink. Three fragments are too few for five folds, so regions of each are held out.
defaults:
  - override /data: vesuvius
  - override /model: slim

augment:
  turn: 0.5

predict:
  turns: true

trainer:
  validate_every: 5
