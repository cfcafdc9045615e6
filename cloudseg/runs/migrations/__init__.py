"""Upgrading the runs and packs of earlier releases as they are read. Nothing else in the package knows of those."""
