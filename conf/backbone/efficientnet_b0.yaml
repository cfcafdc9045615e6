name: tu-efficientnet_b0.ra_in1k
