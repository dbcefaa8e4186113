# UNTRIED on any real site: the names are made up. PBS, with CPU and GPU nodes in different queues.
batch:
  scheduler: pbs
  layout: separate
  account: climate
  time: "12:00:00"
  ocean:
    partition: workq          # the queue
    nodes: 2
    source: /etc/profile.d/modules.sh
    environment: {OMP_NUM_THREADS: 1}
    python: /projects/climate/seamline-cpu/bin/python
  worker:
    partition: gpuq
    options: ["-l select=1:ncpus=4:ngpus=1:mem=64gb"]   # replaces the generated select, which names no memory
    python: /projects/climate/seamline-gpu/bin/python
ocean:
  # With one member, plain mpiexec will do. With several, a script must give each its own part of $PBS_NODEFILE,
  # by $SEAMLINE_MEMBER, and then run: mpiexec --hostfile PART "$@"
  launcher: /projects/climate/bin/mpiexec-by-member
