"""The recipes for volumes: a CNN on slices, a 3-D network on patches, and a head on stored features of slices."""
