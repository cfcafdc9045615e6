# Small enough to train from scratch on a CPU.
name: tu-resnet10t.c3_in1k
