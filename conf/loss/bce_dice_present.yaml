# Dice on non-empty masks only: BCE and the gate decide presence.
bce: 0.75
dice: 0.25
dice_on: present
