# UNTRIED on any real site: the names are made up. Slurm, with CPU and GPU nodes that cannot share a job.
# Copy it, and name the copy in run.yaml:  batch: {profile: /path/to/site.yaml}
batch:
  scheduler: slurm
  layout: separate            # or heterogeneous, where the site allows one job across both partitions
  account: climate
  time: 12 hours
  ocean:
    partition: standard
    modules: [gcc, openmpi, netcdf-fortran]    # those that NEMO was built with
    python: /projects/climate/seamline-cpu/bin/python
    options: [--exclusive]
  worker:
    partition: gpu
    cpus: 8
    python: /projects/climate/seamline-gpu/bin/python   # has torch and fme, and needs no MPI
    options: [--mem=64G]
ocean:
  launcher: srun --mpi=pmix
