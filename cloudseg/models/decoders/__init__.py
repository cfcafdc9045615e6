"""cloudseg's own decoders, and smp's. Each takes any encoder."""
