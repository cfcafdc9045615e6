# @package _global_
# TGS Salt Identification.
resize: 128x128
tiers: [256x256, 128x128]

data:
  name: tgs_salt
  search: [data]
