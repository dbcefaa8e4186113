# A perfect-model hindcast set on the demo: 12 starts of 5 members, from a control run. See docs/hindcasts.md.
# Make the control first, beside this directory:
#   seamline init control --set 'leg_length=1 month' --set 'length=4 years' --set 'output.frequencies=[daily]'
#   seamline run control
# Its other years give `seamline verify . -r ../control` a climatology.
length: 1 month               # of each forecast
members: 5                    # for each start
max_parallel: 2               # oceans that run at once; two slabs keep a worker on a CPU busy

hindcast:
  starts: {first: 2001-02-01, last: 2002-01-01, every: 1 month}   # or a list of dates
  from_run: ../control        # it needs a restart at each start
  # ocean_restarts: restarts/ORCA1_%Y%m%d_*   # instead of from_run: the ocean's files, named by date
  # atmosphere: initial_condition             # instead of the perturbed atmosphere of from_run

atmosphere:
  model: demo                 # as in the control

ocean:
  model: mixed_layer

output:
  frequencies: [daily]        # the unit of lead; also monthly, window
