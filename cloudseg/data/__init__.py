"""From a data set's files to a store. Nothing here needs torch."""
