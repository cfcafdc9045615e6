"""An import path that released docs name. Readers of data are in `images/` and `labels/`."""
