# @package _global_
# TGS Salt Identification.
resize: 128x128
tiers: [256x256, 128x128]
metric: iou_thresholds

data:
  name: tgs_salt
  headers:
    - {id_column: id, rle_column: rle_mask}
  kaggle: tgs-salt-identification-challenge
  search: [data]
