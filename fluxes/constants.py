"""Physical constants, in SI units. Empirical coefficients are defined next to their formula."""

EARTH_RADIUS = 6371229.0  # m, as in NEMO
GRAVITY = 9.81  # m s-2
ZERO_CELSIUS = 273.15  # K
TRIPLE_POINT = 273.16  # K
STEFAN_BOLTZMANN = 5.67e-8  # W m-2 K-4, rounded as in the CORE formulae
VON_KARMAN = 0.4

LATENT_HEAT_OF_VAPORISATION = 2.5e6  # J kg-1, the constant by which atmospheres close their water budget
LATENT_HEAT_OF_SUBLIMATION = 2.839e6  # J kg-1
LATENT_HEAT_OF_FUSION = 3.34e5  # J kg-1

DRY_AIR_GAS_CONSTANT = 287.1  # J kg-1 K-1
DRY_AIR_HEAT_CAPACITY = 1005.0  # J kg-1 K-1
VAPOUR_HEAT_CAPACITY = 1860.0  # J kg-1 K-1
VAPOUR_MASS_RATIO = 0.622  # molar mass of water over that of dry air
VAPOUR_BUOYANCY = 0.6077  # virtual temperature is T (1 + this q)

SEA_WATER_DENSITY = 1025.0  # kg m-3
SEA_WATER_HEAT_CAPACITY = 4190.0  # J kg-1 K-1, as in the ECMWF skin scheme
MIXED_LAYER_HEAT_CAPACITY = SEA_WATER_DENSITY * 3990.0  # J m-3 K-1, at a salinity of 35
WATER_ALBEDO = 0.066  # as in NEMO's bulk formulae
WATER_EMISSIVITY = 0.97

SNOW_TEMPERATURE = 273.0  # K, of the snow rule in the ACE2-NEMO paper
COASTAL_ICE_LIMIT = 0.1  # ice fraction, of its coastal rule
