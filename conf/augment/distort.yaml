# Grid and optical distortion from albumentations, on CPU threads, and then the default warp.
albumentations:
  - {name: GridDistortion, p: 0.5}
  - {name: OpticalDistortion, distort_limit: [-0.3, 0.3], p: 0.5}
