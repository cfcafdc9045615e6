"""From predictions to scores: metrics, the decision rule and blends. Nothing here needs torch."""
