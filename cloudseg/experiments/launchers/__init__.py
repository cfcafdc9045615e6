"""Launchers: the ways of giving folds to processes. `base.py` has the protocol that they share."""
