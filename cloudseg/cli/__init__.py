"""The commands. This is the only code that imports Hydra."""
