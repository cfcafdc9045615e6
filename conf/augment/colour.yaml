# The default warp, with brightness and contrast.
brightness: 0.1
contrast: 0.2
