# @package _global_
# Carvana Image Masking, whose runs go along rows.
resize: 320x480
tiers: [1280x1918, 640x960, 320x480]

data:
  name: carvana
  headers:
    - {id_column: img, rle_column: rle_mask}
  kaggle: carvana-image-masking-challenge
  search: [data]
  group_pattern: (.+)_(?:0[1-9]|1[0-6])  # A car has 16 views, which must share a fold.
  order: rows
