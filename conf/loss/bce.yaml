bce: 1.0
