# Abrupt quadrupling of CO2, with the top-of-atmosphere fluxes that a Gregory regression needs.
# Fill in the ocean and batch sections, as in docs/your-own-nemo.md, and run `seamline check`.
#
# The control is the same file with co2_scale: 1. `seamline report DIR --control CONTROL` compares the two.
# Four times the CO2 of 1951 is far outside ACE2-ERA5's training data, so this tests the emulator, not the climate.
start: 1951-01-01
length: 150 years
leg_length: 1 year            # the interval between restarts
calendar: proleptic_gregorian

atmosphere:
  model: ace
  checkpoint: hf://allenai/ACE2-ERA5/ace2_era5_ckpt.tar
  initial_condition: hf://allenai/ACE2-ERA5/initial_conditions/ic_1950.nc
  initial_time: 1950-01-01
  to_start: redate            # an uncoupled spin-up would already have the higher CO2
  forcing: hf://allenai/ACE2-ERA5/forcing_data
  repeat_year: 1951           # with its mean CO2
  co2_scale: 4
  save: [DSWRFtoa, USWRFtoa, ULWRFtoa]    # incoming and outgoing shortwave, and outgoing longwave

ocean:
  model: nemo
  folder: nemo                # the namelists, the inputs, the restarts and the executable
  ranks: 32
  # launcher: srun --mpi=pmix # by default the site profile's

output:
  frequencies: [monthly]

batch:                        # a key that is set here overrides the profile's
  # profile: /path/to/site.yaml   # the scheduler, queues, time limit and launcher: see docs/clusters.md
