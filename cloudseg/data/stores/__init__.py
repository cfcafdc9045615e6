"""Stores: images and masks at one tier, ready to be gathered into batches."""
