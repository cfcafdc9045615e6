"""Finding labels that are likely to be wrong, from a run's held-out predictions."""
