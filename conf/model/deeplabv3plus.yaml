arch: DeepLabV3Plus
