# @package _global_
backbone:
  name: tu-convnext_tiny.fb_in22k_ft_in1k

trainer:
  encoder_lr_scale: 0.05  # ConvNeXt is usually fine-tuned near 1e-4.
