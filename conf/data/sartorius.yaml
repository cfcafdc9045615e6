# @package _global_
# Sartorius Cell Instance Segmentation: a row for each cell, with runs along rows.
resize: 520x704
tiers: [520x704, 260x352]
task: instances
metric: object_ap

data:
  name: sartorius
  kaggle: sartorius-cell-instance-segmentation
  search: [data]
  headers:
    - {id_column: id, rle_column: annotation, row_for_each_object: true}
    - {id_column: id, rle_column: predicted, row_for_each_object: true}
  submission_columns: [id, predicted]
  id_pattern: ([^/]+)\.png$
  order: rows

trainer:
  batch_size: 4
