shift: 0
scale: 0
rotate: 0
