"""Models, losses, the loop and prediction."""
