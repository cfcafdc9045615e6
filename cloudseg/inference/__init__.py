"""Prediction. Only the torch back end imports torch."""
