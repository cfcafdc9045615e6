# The Lovász loss is a smooth stand-in for IoU. Cross-entropy steadies its first epochs.
bce: 0.5
lovasz: 0.5
