# @package _global_
# Airbus Ship Detection. It scores single ships; cloudseg reports Dice on their union.
resize: 384x384
tiers: [768x768, 384x384, 256x256]

data:
  name: airbus
  kaggle: airbus-ship-detection
  search: [data]
  known_bad: [6384c3e78.jpg]  # It is cut short in the competition's download.

cache:
  format: auto  # All 192,556 images would take 114 GB at this tier.
