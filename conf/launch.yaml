# What a cluster job is told: the sweep's folder, and which of its arms to train.
folder: ???
arm: ???

hydra:
  sweep:
    dir: ${folder}
  job:
    name: cloudseg
