# Sliding windows that cover every image. The step is half a window (240) unless it is set.
mode: grid
size: 480x480
