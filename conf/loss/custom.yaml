# Give loss.custom=module.Class, and its arguments under loss.args.
bce: 0.0
