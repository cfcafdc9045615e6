# @package _global_
# The sheets of a scroll lie any way round, so slices along all three axes are learned. At its real size it needs a GPU.
defaults:
  - override /data: vesuvius_surface
  - override /model: slim
  - override /loss: bce_dice_present

slices:
  axes: all
  neighbours: 2

augment:
  turn: 0.5
  brightness: 0.1
  contrast: 0.2

trainer:
  validate_every: 1000  # A fold has billions of voxels.

max_held_out: 40
