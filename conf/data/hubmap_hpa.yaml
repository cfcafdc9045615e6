# @package _global_
# HuBMAP + HPA, Hacking the Human Body. Each image has one mask, and is scored at its own size.
resize: 768x768
tiers: [1024x1024, 768x768, 512x512, 256x256]

data:
  name: hubmap_hpa
  kaggle: hubmap-organ-segmentation
  search: [data]
  submission_columns: [id, rle]
  id_pattern: ([^/]+)\.tiff?$

trainer:
  batch_size: 4
