# Flux adjustment takes two runs. This is the first: it restores the SST to an observed climatology.
# Supply sst.nc, global observed SST of a year or more, or its monthly climatology. See docs/perturbations.md.
#
# The second run applies the monthly climatology of the first one's restoring flux, and does not restore.
# If this directory is named `restored`, branch the second run from its end:
#
#   seamline branch restored adjusted --date 2011-01-01 --set perturbations.restoring=null \
#     --set 'perturbations.adjustment={action: add, field: heat, file: ../restored, years: [2002, 2010]}'
#
# `years` omits the first year, in which the restoring also removes the initial error.
start: 2001-01-01
length: 10 years
leg_length: 1 year            # the interval between restarts

atmosphere:
  model: demo                 # a small network trained on SPEEDY; it is not ACE2

ocean:
  model: mixed_layer

perturbations:
  restoring:
    action: restore
    field: heat
    file: sst.nc
    climatology: true
    coefficient: 400 W m-2 K-1    # strong, since the bias that remains in this run also remains in the second

output:
  frequencies: [monthly]
