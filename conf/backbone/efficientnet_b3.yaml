name: tu-efficientnet_b3.ra2_in1k
