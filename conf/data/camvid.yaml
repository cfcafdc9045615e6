# @package _global_
# CamVid in SegNet's layout: train/ and val/, with their masks in trainannot/ and valannot/.
resize: 360x480
tiers: [360x480, 180x240]
task: multiclass
metric: iou

data:
  name: camvid
  classes: [sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, cyclist]
  ignore: 11
  validation: val  # Neighbouring frames of a video are nearly the same, so folds would leak.

augment:
  vflip: 0.0
