# For volumes: a small U-Net that is 3-D throughout, and starts from random weights. It needs tiles.size=DxHxW.
arch: Unet3D
