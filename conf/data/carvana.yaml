# @package _global_
# Carvana Image Masking, whose runs go along rows.
resize: 320x480
tiers: [1280x1918, 640x960, 320x480]

data:
  name: carvana
  search: [data]
  order: rows
