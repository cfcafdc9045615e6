# @package _global_
# Carvana Image Masking, whose runs go along rows.
resize: 320x480
tiers: [1280x1918, 640x960, 320x480]

data:
  name: carvana
  headers:
    - {id_column: img, rle_column: rle_mask}
  search: [data]
  order: rows
