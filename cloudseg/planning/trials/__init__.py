"""Checking the candidates on the user's own images and machine."""
