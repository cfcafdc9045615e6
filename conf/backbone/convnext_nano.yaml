name: tu-convnext_nano.in12k_ft_in1k
