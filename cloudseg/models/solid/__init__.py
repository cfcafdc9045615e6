"""The 3-D networks. They take (B, channels, D, H, W)."""
