"""Packs: writing them, with their card, wheels and ONNX graphs, and loading a model from packs or runs."""
