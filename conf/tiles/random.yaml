# Windows placed anew in each epoch. Prediction slides them over the image.
mode: random
size: 480x480
per_image: 4
