"""`task=multilabel`: each class is a mask of its own, and masks may overlap."""
