# @package _global_
# Airbus Ship Detection. It scores single ships; cloudseg reports Dice on their union.
resize: 384x384
tiers: [768x768, 384x384, 256x256]

data:
  name: airbus
  search: [data, /kaggle/input/airbus-ship-detection]
