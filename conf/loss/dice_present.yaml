# For runs that only draw masks in a blend: they never learn that a class can be absent.
bce: 0.0
dice: 1.0
dice_on: present
