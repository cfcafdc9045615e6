"""From predictions to scores: metrics and the decision rule. Nothing here needs torch."""
