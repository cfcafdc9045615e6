"""Training one fold: the step, the loop, checkpoints and validation."""
