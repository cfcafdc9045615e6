"""Running arms: planning them, launching their folds, time limits, sweeps and searches."""
