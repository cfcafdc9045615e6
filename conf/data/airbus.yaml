# @package _global_
# Airbus Ship Detection, under Dice on the union of an image's ships.
resize: 384x384
tiers: [768x768, 384x384, 256x256]

data:
  name: airbus
  kaggle: airbus-ship-detection
  search: [data]
  note: Airbus scores single ships by F2. This run is fitted for Dice; experiment=airbus sets the competition's metric.
  known_bad: [6384c3e78.jpg]  # It is cut short in the competition's download.

cache:
  format: auto  # All 192,556 images would take 114 GB at this tier.
