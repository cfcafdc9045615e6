bce: 0.0
focal: 1.0
gamma: 2.0
