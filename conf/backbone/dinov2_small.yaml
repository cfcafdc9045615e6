# @package _global_
# A vision transformer that is strong when frozen. Its features have one size, which the probe suits.
defaults:
  - override /model: probe

backbone:
  name: tu-vit_small_patch14_dinov2.lvd142m
