# @package _global_
# TGS Salt Identification.
resize: 128x128
tiers: [256x256, 128x128]

data:
  name: tgs_salt
  headers:
    - {id_column: id, rle_column: rle_mask}
  note: TGS Salt is scored by IoU thresholds. This run is fitted for Dice; experiment=tgs_salt sets the competition's metric.
  kaggle: tgs-salt-identification-challenge
  search: [data]
