"""Encoders. Each returns the image and then its maps, whose widths are its `out_channels`. See `opening.py`."""
