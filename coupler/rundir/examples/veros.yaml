# A dynamical ocean on any computer: the demo atmosphere coupled to Veros at 4 degrees.
# It needs the extras `ace` and `veros`. docs/veros.md says what this resolution cannot do.
start: 2001-01-01
length: 1 year                # increase it, and run again, to extend the run
leg_length: 5 years           # the interval between restarts

atmosphere:
  model: demo                 # a small network trained on SPEEDY; it is not ACE2

ocean:
  model: veros                # global, 90 x 40 x 15 cells, under the slab ocean's sea ice
  # setup: my_setup.py        # your own VerosSetup instead
  # parameters: {K_gm_0: 800} # Veros settings that override the set-up's

output:
  frequencies: [monthly]      # also daily, window; Veros's interior is always monthly
