"""`experiment=auto`: looking at a data set and at the machine, and choosing settings for the minutes that there are."""
