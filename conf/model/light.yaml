# Predicts at a sixteenth of the input size: for coarse labels, and for CPUs.
arch: Light
