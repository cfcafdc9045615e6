# @package _global_
# SIIM-ACR Pneumothorax Segmentation. A run's start is counted from the end of the run before it.
resize: 512x512
tiers: [1024x1024, 512x512, 256x256]

data:
  name: siim
  kaggle: siim-acr-pneumothorax-segmentation
  search: [data]
  places:
    labels: [stage_2_train.csv, train-rle*.csv]
    images: [dicom-images-train, .]
    test_images: [stage_2_images, dicom-images-test]
    sample: [stage_2_sample_submission.csv]
  headers:
    - {id_column: ImageId, rle_column: EncodedPixels, ids: 1.2.276.0.7230010.}
  columns: [ImageId, EncodedPixels]
  submission_columns: [ImageId, EncodedPixels]
  id_pattern: ([^/]+)\.dcm$
  unlisted: skip
  rle_base: 0
  rle_relative: true
  rle_empty: "-1"

augment:
  vflip: 0.0
