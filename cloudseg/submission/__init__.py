"""Writing, checking and scoring submission files. Nothing here needs torch."""
