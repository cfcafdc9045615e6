# A small head on a few stages of any encoder, vision transformers included: for coarse labels.
arch: Probe
