# @package _global_
# Kaggle's "Understanding Clouds from Satellite Images".
resize: 320x480
tiers: [384x576, 320x480, 256x384, 192x288, 128x192, 64x96]

data:
  name: clouds
  kaggle: understanding_cloud_organization
  headers:
    - {id_column: Image_Label, class_column: Image_Label}  # Cells read <image>_<class>.
  submission_size: 350x525
  search: [data, data/understanding_cloud_organization]

loss:
  smooth: 0.05

rule:
  peak_share: 0.1
  at_least_one: true
  skip_black: true
