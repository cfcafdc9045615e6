"""Blends: their members, the weights, and choosing both on out-of-fold predictions. Nothing here needs torch."""
