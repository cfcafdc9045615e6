"""Comparing runs: the statistics, the verdict and the report. Nothing here needs torch."""
