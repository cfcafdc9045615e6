# @package _global_
# Airbus Ship Detection.
resize: 384x384
tiers: [768x768, 384x384, 256x256]
metric: object_f2

data:
  name: airbus
  headers:
    - {file: train_ship_segmentations_v2.csv, id_column: ImageId, rle_column: EncodedPixels, row_for_each_object: true}
  kaggle: airbus-ship-detection
  search: [data]
  known_bad: [6384c3e78.jpg]  # It is cut short in the competition's download.

cache:
  format: auto  # All 192,556 images would take 114 GB at this tier.
