name: tu-resnet50.a1_in1k
