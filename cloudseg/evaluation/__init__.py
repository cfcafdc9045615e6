"""From predictions to scores, verdicts and submissions. Nothing here needs torch."""
