# A thin U-Net that predicts every pixel: for fine labels on a CPU.
arch: Slim
