"""Where a data set's files lie, what they are called, and whether they have changed."""
