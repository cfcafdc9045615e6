"""Looking at a data set's pixels and masks: what is usual, what is odd, and a contact sheet."""
