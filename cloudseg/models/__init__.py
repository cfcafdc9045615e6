"""Networks, losses and weights."""
