arch: FPN
args: {decoder_pyramid_channels: 64, decoder_segmentation_channels: 32}
