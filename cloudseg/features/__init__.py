"""Stored layers: the cut in a network, the cache of what the frozen part gives, and training and predicting from it."""
