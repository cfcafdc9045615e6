# Both flips, and a shift, a scale and a rotation on every sample, as one warp.
hflip: 0.5
vflip: 0.5
shift: 0.1
scale: 0.1
rotate: 20
