"""What the formats of mask files share: pairing masks with images, and deciding what their values mean."""
