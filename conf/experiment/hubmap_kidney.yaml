# @package _global_
# HuBMAP's kidney slides at a quarter of their size. Glomeruli are rare, so a third of the tiles have one.
defaults:
  - override /data: hubmap_kidney
  - override /model: slim
  - override /loss: bce_dice_present

augment:
  turn: 0.5
  brightness: 0.1
  contrast: 0.2

trainer:
  with_mask: 0.33
  validate_every: 5
