"""The files that `cloudseg predict` writes for each image: one module for each value of `--format`."""
