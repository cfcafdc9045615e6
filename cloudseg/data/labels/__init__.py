"""Label formats, a file for each. `base.py` has their interface, and `formats.py` lists them."""
