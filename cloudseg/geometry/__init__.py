"""Masks and images as shapes: RLE, resizing and tiles. Nothing here needs torch."""
