# @package _global_
# Google Research, Identify Contrails. A record is a folder of bands, each with eight frames, and the fifth is labelled.
resize: 256x256
tiers: [512x512, 256x256, 128x128]
metric: global_dice

data:
  name: contrails
  kaggle: google-research-identify-contrails-reduce-global-warming
  search: [data]
  places: {masks: [train/*/human_pixel_masks.npy], test_images: [test]}
  headers:
    - {id_column: record_id, rle_column: encoded_pixels}
  submission_columns: [record_id, encoded_pixels]
  rle_empty: "-"
  # The "ash" false colours that the labellers saw, with their windows in kelvin.
  band_files: [band_15 - band_14, band_14 - band_11, band_14]
  window: [[-4, 2], [-4, 5], [243, 303]]
  band_frame: 4
  mask_file: human_pixel_masks
