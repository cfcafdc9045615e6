arch: Unet
