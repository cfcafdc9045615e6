# @package _global_
# Any data set: classes and sizes come from the files, and each image is scored at its own size.
resize: 256x256
tiers: [512x512, 384x384, 256x256, 128x128, 64x64]

data:
  name: generic
  headers:  # Any table that no other preset claims.
    - row_for_each_object: true
      note: >-
        Competitions with this table layout score single objects, and this run is for the union of an image's
        masks. task=instances metric=object_ap keeps them apart; see also experiment=dsb2018 and experiment=airbus.
