"""Where the code runs: the device, the precision, the ranks and the signals that stop it."""
