# @package _global_
# Any data set: classes and sizes come from the files, and each image is scored at its own size.
resize: 256x256
tiers: [512x512, 384x384, 256x256, 128x128, 64x64]

data:
  name: generic
