"""Finding images and labels from the files themselves, where their folders do not have the usual names."""
