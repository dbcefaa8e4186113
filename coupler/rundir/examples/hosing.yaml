# Freshwater hosing: 0.3 Sv into the subpolar North Atlantic. See docs/perturbations.md.
#
# This runs as written, and shows the budget term water_hosing. The slab ocean has no salinity and no
# circulation, so it does not respond. For a response of the overturning, use an ocean with dynamics.
start: 2001-01-01
length: 1 year
leg_length: 1 year            # the interval between restarts

atmosphere:
  model: demo                 # a small network trained on SPEEDY; it is not ACE2

ocean:
  model: mixed_layer          # or veros; or nemo, with freshwater_budget: 0 unless the water is compensated

perturbations:
  hosing:                     # its budget term is water_hosing
    action: add
    field: freshwater
    region: {lat: [50, 70], lon: [-70, 0]}
    total: 0.3 Sv
    # period: {end: 2051-01-01}   # then watch the recovery
    # compensate: true            # remove the same water evenly over the rest of the ocean

output:
  frequencies: [monthly]
