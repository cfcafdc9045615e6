"""Image sets: the pixels of a data set, wherever they are kept. `base.py` has their interface."""
