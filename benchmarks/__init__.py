"""Benchmarks. Every figure is a ratio within one run; docs/benchmarks.md has the method and the results."""

import os

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
