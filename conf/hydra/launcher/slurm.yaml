# One Slurm job for each arm. Override any key, as in hydra.launcher.partition=gpu.
defaults:
  - submitit_slurm

timeout_min: 240
nodes: 1
tasks_per_node: 1  # cloudseg starts a process for each GPU itself.
gpus_per_node: 1
cpus_per_task: 4
mem_gb: 16
signal_delay_s: 120  # Time to save before the limit.
max_num_timeout: 20  # Requeue this often at the time limit. Pre-emption always requeues.
additional_parameters:
  requeue: true
