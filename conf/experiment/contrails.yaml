# @package _global_
# Google's contrails, with the competition's own validation split held out.
defaults:
  - override /data: contrails
  - override /model: slim
  - override /loss: bce_dice_present

data:
  validation: validation

augment:  # The labels lie half a pixel off their images, so a flip would move them by a whole one.
  hflip: 0.0
  vflip: 0.0
  rotate: 0

trainer:
  with_mask: 0.33
