name: tu-resnet34.a1_in1k
