# @package _global_
# Recod.ai, Scientific Image Forgery Detection. An object is a region together with its copies.
resize: 512x512
tiers: [1024x1024, 512x512, 256x256]
metric: matched_f1

data:
  name: recod
  kaggle: recodai-luc-scientific-image-forgery-detection
  search: [data]
  places: {images: [train_images], masks: [train_masks], empty_images: [train_images/authentic]}
  headers:
    - {id_column: case_id, rle_column: annotation}
  group_pattern: (?:.*/)?([^/]+) # A forged image has the name of the authentic one that it was made from.
  submission_columns: [case_id, annotation]
  id_pattern: ([^/]+)\.png$
  rle_form: json
  rle_empty: authentic

rule:
  one_object: true

trainer:
  batch_size: 8
