"""Pairing a file of predictions with one of the truth, for `cloudseg score`. The scorer does the rest."""
