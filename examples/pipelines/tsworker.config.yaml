version: 1
default: local

profiles:
  local:
    system: local
    cores: 1
    memory: 1GiB

  slurm:
    system: slurm
    cores: 2
    memory: 2GiB
    walltime: 10m
