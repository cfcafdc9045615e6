# For volumes: a pretrained 2-D encoder over the slices, and a thin 3-D decoder. It needs tiles.size=DxHxW.
arch: Slim3D
