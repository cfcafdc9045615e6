# @package _global_
# 2018 Data Science Bowl, where each image has a folder with images/ and masks/ in it.
resize: 256x256
tiers: [512x512, 256x256, 128x128]

data:
  name: dsb2018
  kaggle: data-science-bowl-2018
  search: [data]
  note: The Bowl scores single nuclei. This run is fitted for Dice; experiment=dsb2018 sets the competition's metric.
