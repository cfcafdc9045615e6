# @package _global_
# UW-Madison GI Tract Image Segmentation. The metric is the Dice part of its score; the Hausdorff part is not computed.
resize: 256x256
tiers: [384x384, 256x256, 128x128]
metric: dice:skip_empty

data:
  name: uw_madison
  kaggle: uw-madison-gi-tract-image-segmentation
  search: [data]
  headers:
    - {id_column: id, class_column: class, rle_column: segmentation}
    - {id_column: id, class_column: class, rle_column: predicted}
  submission_columns: [id, class, predicted]
  id_pattern: (case\d+_day\d+)/scans/(slice_\d+)_
  group_pattern: .*?(case\d+)_day.*  # A patient's scans must share a fold.
  order: rows
  window: each  # MRI has no unit, and one scan may be forty times as bright as another.
  note: UW-Madison's score is 0.4 Dice and 0.6 Hausdorff. cloudseg fits and reports the Dice part alone.

augment:
  vflip: 0.0
