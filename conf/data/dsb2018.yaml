# @package _global_
# 2018 Data Science Bowl, where each image has a folder with images/ and masks/ in it.
resize: 256x256
tiers: [512x512, 256x256, 128x128]
metric: object_ap

data:
  name: dsb2018
  headers:
    - {file: stage1_train_labels.csv, id_column: ImageId, rle_column: EncodedPixels, row_for_each_object: true}
  kaggle: data-science-bowl-2018
  search: [data]
