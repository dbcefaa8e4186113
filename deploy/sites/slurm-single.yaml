# UNTRIED on any real site: the names are made up. Slurm, with GPU nodes that have cores enough for the ocean.
batch:
  scheduler: slurm
  layout: single
  account: climate
  time: 24 hours
  ocean:
    modules: [gcc, openmpi, netcdf-fortran]
  worker:
    partition: gpu            # in this layout, the whole job takes the worker's partition and options
    options: [--mem=128G]
ocean:
  launcher: mpirun --bind-to none              # bound, the members would share their cores
