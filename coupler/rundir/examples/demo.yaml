# A year on any computer: the demo atmosphere coupled to a slab ocean.
start: 2001-01-01
length: 1 year                # increase it, and run again, to extend the run
leg_length: 1 year            # the interval between restarts

atmosphere:
  model: demo                 # a small network trained on SPEEDY; it is not ACE2

ocean:
  model: mixed_layer          # a slab ocean with sea ice and a q-flux

coupling:
  order: overlap              # concurrent, lagged coupling; or sequential, where the ocean waits for the atmosphere

output:
  frequencies: [monthly]      # also daily, window
