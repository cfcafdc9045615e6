hflip: 0
vflip: 0
shift: 0
scale: 0
rotate: 0
