"""Which cases are related, and dealing them into folds that keep relatives together."""
