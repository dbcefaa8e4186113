# A first month of your own NEMO, coupled to the demo atmosphere. See docs/your-own-nemo.md.
start: 2001-01-01             # with a restart: its day, in any year
length: 1 month
leg_length: 1 month           # the interval between restarts

atmosphere:
  model: demo                 # needs no GPU and no download; it is not ACE2

ocean:
  model: nemo
  folder: nemo                # the namelists, the inputs and the executable; never written to
  ranks: 1                    # NEMO's MPI ranks; the router adds one
  # launcher: srun --mpi=pmix # by default the site profile's, or else mpirun

output:
  frequencies: [monthly, daily]
