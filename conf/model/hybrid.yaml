# A vision transformer for context, and a thin CNN on the pixels for detail.
arch: Hybrid
