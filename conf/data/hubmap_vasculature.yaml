# @package _global_
# HuBMAP, Hacking the Human Vasculature. Only tiles that polygons.jsonl lists are labelled.
resize: 512x512
tiers: [512x512, 256x256]
task: instances
metric: mask_ap:0.6

data:
  name: hubmap_vasculature
  kaggle: hubmap-hacking-the-human-vasculature
  search: [data]
  places: {labels: [polygons.jsonl]}
  headers:
    - {id_column: id, rle_column: prediction_string}
  rename: {glomerulus: background, unsure: ignore}
  submission_columns: [id, prediction_string]
  id_pattern: ([^/]+)\.tiff?$
  rle_form: coco

trainer:
  batch_size: 4
