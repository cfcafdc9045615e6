# @package _global_
# CamVid's eleven classes, trained on `train` and scored on `val`, as planned for a quarter of an hour.
defaults:
  - auto
  - override /data: camvid

trainer:
  max_minutes: 15
