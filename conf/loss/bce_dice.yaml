bce: 0.75
dice: 0.25
