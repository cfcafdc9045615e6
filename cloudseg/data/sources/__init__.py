"""Sources: the ways in which a data set can lie on disk. Each turns its files into a catalog and images."""
