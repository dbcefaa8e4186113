# A Pacific pacemaker: the tropical Pacific's SST follows the observed anomalies around the model's own mean,
# and the rest of the climate responds. See docs/perturbations.md.
#
# Supply two inputs, and run `seamline check`:
# - sst.nc: observed SST that covers the run's period and the region, such as ERSST, HadISST or OI SST.
# - ../control: a finished run of the same models without the perturbation, of a year or more.
start: 1982-01-01
length: 29 years
leg_length: 1 year            # the interval between restarts

atmosphere:
  model: demo                 # a small network trained on SPEEDY; it is not ACE2

ocean:
  model: mixed_layer

perturbations:
  pacemaker:                  # its budget term is heat_pacemaker
    action: restore
    field: heat
    region: {lat: [-15, 15], lon: [180, 280], ramp: 5}   # a mask file can exclude the Caribbean
    file: sst.nc              # full values: their monthly climatology is subtracted
    # years: [1982, 2010]     # the period of that climatology; by default, the whole file
    baseline: ../control      # its monthly climatology is added; without it, the target is the full SST
    coefficient: 240 W m-2 K-1    # 10 days for a mixed layer of 50 m

output:
  frequencies: [monthly]
