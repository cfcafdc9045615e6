"""Volumes, which have three axes. docs/volumes.md describes them."""
