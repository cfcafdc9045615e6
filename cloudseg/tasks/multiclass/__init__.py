"""`task=multiclass`: each pixel has exactly one class."""
