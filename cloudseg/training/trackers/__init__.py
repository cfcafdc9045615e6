"""The choices of `trainer.tracker`, a file for each."""
