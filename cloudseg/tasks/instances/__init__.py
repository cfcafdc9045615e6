"""`task=instances`: objects that touch are told apart."""
