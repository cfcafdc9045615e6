"""The file formats of volumes."""
