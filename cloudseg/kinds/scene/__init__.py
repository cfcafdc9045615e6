"""Scenes, which are read by window, and are held out and scored by block. docs/scenes.md describes them."""
