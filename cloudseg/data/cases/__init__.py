"""The catalog of a data set's cases, which are its images, volumes or blocks, each with its labels."""
