"""Opening one split of a data set: its images with their labels, and what is wrong with them."""
