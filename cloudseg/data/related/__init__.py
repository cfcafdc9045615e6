"""Finding images that belong together, such as copies or the frames of one scene, so that no fold divides them."""
