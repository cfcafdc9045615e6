"""Annotation files: the polygons and other shapes that labelling tools write. Each tool has a file here."""
