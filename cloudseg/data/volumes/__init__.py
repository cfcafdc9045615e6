"""Volumes: their file formats, finding them in a download, and their labels. docs/volumes.md describes them."""
