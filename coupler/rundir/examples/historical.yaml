# The historical experiment of the ACE2-NEMO paper: 1951 to 2020, each year under its own forcing.
# Fill in the ocean and batch sections, as in docs/your-own-nemo.md, and run `seamline check`.
#
# Departures from the paper:
# - The ocean is yours. The paper's was NEMO 3.6 with LIM3 on ORCA1, with 75 levels, a 2700 s step,
#   PRIMAVERA's namelists, EC-Earth3's runoff, and the 1951 restart of an EC-Earth3 historical run.
# - ACE2-ERA5 publishes no state for 1951, so that of 1950 is spun up uncoupled for a year.
# - Fluxes are computed on the ocean's grid and centred in time, by a kernel of AirSeaFluxCode's scheme.
#   Its stress includes gusts.
# - Fluxes over leads blend toward bulk formulae. `leads: atmosphere` uses the cell mean, as in the paper.
# - The ice model receives dQ/dT, and its flux is distributed over the thickness categories.
# The reasons are in docs/physics.md and docs/nemo.md.
start: 1951-01-01
length: 70 years
leg_length: 1 year            # the interval between restarts
calendar: proleptic_gregorian
members: 3

atmosphere:
  model: ace
  checkpoint: hf://allenai/ACE2-ERA5/ace2_era5_ckpt.tar
  initial_condition: hf://allenai/ACE2-ERA5/initial_conditions/ic_1950.nc
  initial_time: 1950-01-01
  to_start: spin_up           # or redate, which uses the state of 1950 unchanged
  forcing: hf://allenai/ACE2-ERA5/forcing_data
  member_lag_days: 1

ocean:
  model: nemo
  folder: nemo                # the namelists, the inputs, the restarts and the executable
  ranks: 32
  # launcher: srun --mpi=pmix # by default the site profile's
  freshwater_budget: 1        # nn_fwb
  rivers: climatology         # runoff from the file that sn_rnf names

fluxes:
  leads: bulk
  # These two select the paper's method. Without them, heat and water are conserved, and the coastal rule
  # masks only the cooling of thick ice.
  conserve: false
  coastal_ice_thickness: 0

output:
  frequencies: [monthly]
  # keep_restarts: 5          # of each member; by default all are kept

batch:                        # a key that is set here overrides the profile's
  # profile: /path/to/site.yaml   # the scheduler, queues, time limit and launcher: see docs/clusters.md
