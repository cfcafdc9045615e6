"""Data that is trained on and never held out: `data.extra`, pseudo-labels, and the checks that they leak nothing."""
