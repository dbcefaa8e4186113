"""The table of quantities: CMIP's name, units and sign, and the names that other datasets use."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

type Range = tuple[float, float]


@dataclass(frozen=True)
class Quantity:
    """Name lists are separated by spaces, in lower case. A leading minus marks the opposite sign."""

    name: str
    long_name: str
    units: str
    era5_names: str = ""
    aliases: str = ""  # in NEMO, CESM, NCEP and ACE
    standard_names: str = ""
    positive: str = ""
    typical_range: Range = (-1e19, 1e19)  # a value outside it is compared with sentinels and flags
    valid_range: Range = (-inf, inf)  # any other value outside it is refused
    mean_range: Range = (-inf, inf)  # of any record
    global_mean_range: Range | None = None  # of a record that covers half the globe or more
    has_depth: bool = False
    is_on_faces: bool = False  # on the U or V points of an ocean grid, along the grid's axes
    is_by_basin: bool = False  # a zonal integral, over latitude and basin


@dataclass(frozen=True)
class Identity:
    """The quantity that a file's variable holds."""

    quantity: Quantity
    sign: int  # converts the stored sign convention to CMIP's
    name_rank: int  # position among the quantity's names: ERA5's, CMIP's, aliases, then standard names
    is_named: bool = True  # False if only the standard_name attribute matched


def _define_ranges(units: str, typical: Range, valid: Range, mean: Range = (-inf, inf)) -> dict[str, Any]:
    return {"units": units, "typical_range": typical, "valid_range": valid, "mean_range": mean}


_HEAT_FLUX = _define_ranges("W m-2", (-900, 900), (-6000, 6000), mean=(-2000, 2000))
_RADIATION = _define_ranges("W m-2", (-50, 1500), (-300, 3000), mean=(-50, 2000))
_AIR_TEMPERATURE = _define_ranges("K", (170, 345), (100, 400), mean=(150, 350))
_SEA_TEMPERATURE = _define_ranges("degC", (-3, 45), (-60, 60), mean=(-10, 45))
_SALINITY = _define_ranges("1e-3", (1e-6, 50), (-10, 300), mean=(1, 50))
_PRECIPITATION = _define_ranges("kg m-2 s-1", (-1e-8, 0.05), (-1e-3, 0.5), mean=(-1e-6, 0.01))
_PRESSURE = _define_ranges("Pa", (4e4, 1.15e5), (2e4, 1.3e5), mean=(3e4, 1.2e5))
_WIND = _define_ranges("m s-1", (-90, 90), (-200, 200))
_CURRENT = _define_ranges("m s-1", (-5, 5), (-20, 20))
_STRESS = _define_ranges("N m-2", (-50, 50), (-500, 500))
_HEIGHT = _define_ranges("m", (-50, 50), (-500, 1500))  # fine grids pile up ice in single cells

# fmt: off
_TABLE = (
    Quantity("tas", "2 m temperature", **_AIR_TEMPERATURE,
             era5_names="t2m 2t 2m_temperature", aliases="trefht tmp2m temp2", standard_names="air_temperature"),
    Quantity("tdps", "2 m dew point", **_AIR_TEMPERATURE,
             era5_names="d2m 2d 2m_dewpoint_temperature", standard_names="dew_point_temperature"),
    Quantity("huss", "2 m specific humidity", **_define_ranges("kg kg-1", (-1e-3, 0.06), (-0.01, 0.1)),
             era5_names="sh2 q2m", standard_names="specific_humidity"),
    Quantity("ts", "Surface temperature", **_AIR_TEMPERATURE,
             era5_names="skt", standard_names="surface_temperature"),
    Quantity("pr", "Precipitation", **_PRECIPITATION, global_mean_range=(1e-6, 5e-4),
             era5_names="tp mtpr avg_tprate total_precipitation", aliases="precip prate pratesfc prect precipitation",
             standard_names="precipitation_flux lwe_precipitation_rate"),
    Quantity("prsn", "Snowfall", **_PRECIPITATION,
             era5_names="sf msr avg_tsrwe snowfall", standard_names="snowfall_flux"),
    Quantity("ps", "Surface pressure", **_PRESSURE,
             era5_names="sp surface_pressure", aliases="pressfc", standard_names="surface_air_pressure"),
    Quantity("psl", "Sea-level pressure", **_define_ranges("Pa", (8e4, 1.15e5), (2e4, 1.3e5), mean=(8e4, 1.2e5)),
             era5_names="msl mean_sea_level_pressure", aliases="slp mslp prmsl",
             standard_names="air_pressure_at_mean_sea_level air_pressure_at_sea_level"),
    Quantity("uas", "Eastward wind", **_WIND,
             era5_names="u10 10u u10m 10m_u_component_of_wind", aliases="ugrd10m", standard_names="eastward_wind"),
    Quantity("vas", "Northward wind", **_WIND,
             era5_names="v10 10v v10m 10m_v_component_of_wind", aliases="vgrd10m", standard_names="northward_wind"),
    Quantity("prw", "Total water path", **_define_ranges("kg m-2", (-1, 150), (-10, 500)),
             era5_names="tcw tcwv", aliases="total_water_path",
             standard_names="atmosphere_mass_content_of_water_vapor"),
    Quantity("rsds", "Downward shortwave", **_RADIATION, positive="down", global_mean_range=(50, 450),
             era5_names="ssrd msdwswrf avg_sdswrf surface_solar_radiation_downwards", aliases="dswrfsfc fsds",
             standard_names="surface_downwelling_shortwave_flux_in_air"),
    Quantity("rsus", "Upward shortwave", **_RADIATION, positive="up", global_mean_range=(2, 200),
             aliases="uswrfsfc", standard_names="surface_upwelling_shortwave_flux_in_air"),
    Quantity("rss", "Net surface shortwave", **_RADIATION, positive="down", global_mean_range=(30, 450),
             era5_names="ssr msnswrf avg_snswrf surface_net_solar_radiation"),
    Quantity("rlds", "Downward longwave", **_RADIATION, positive="down", global_mean_range=(100, 550),
             era5_names="strd msdwlwrf avg_sdlwrf surface_thermal_radiation_downwards", aliases="dlwrfsfc flds",
             standard_names="surface_downwelling_longwave_flux_in_air"),
    Quantity("rlus", "Upward longwave", **_RADIATION, positive="up", global_mean_range=(150, 650),
             aliases="ulwrfsfc", standard_names="surface_upwelling_longwave_flux_in_air"),
    Quantity("rls", "Net surface longwave", **_HEAT_FLUX, positive="down", global_mean_range=(-200, -5),
             era5_names="str msnlwrf avg_snlwrf surface_net_thermal_radiation"),
    Quantity("rsdt", "Incoming shortwave at the top", **_RADIATION, positive="down", global_mean_range=(250, 450),
             aliases="dswrftoa", standard_names="toa_incoming_shortwave_flux"),
    Quantity("rsut", "Outgoing shortwave at the top", **_RADIATION, positive="up", global_mean_range=(20, 300),
             aliases="uswrftoa", standard_names="toa_outgoing_shortwave_flux"),
    Quantity("rlut", "Outgoing longwave at the top", **_RADIATION, positive="up", global_mean_range=(100, 400),
             aliases="ulwrftoa", standard_names="toa_outgoing_longwave_flux"),
    Quantity("rtmt", "Net radiation at the top", **_HEAT_FLUX, positive="down",
             standard_names="net_downward_radiative_flux_at_top_of_atmosphere_model"),
    Quantity("hfss", "Upward sensible heat", **_HEAT_FLUX, positive="up", global_mean_range=(-3, 150),
             era5_names="-sshf -msshf -avg_ishf -surface_sensible_heat_flux", aliases="shtflsfc shflx",
             standard_names="surface_upward_sensible_heat_flux"),
    Quantity("hfls", "Upward latent heat", **_HEAT_FLUX, positive="up", global_mean_range=(5, 400),
             era5_names="-slhf -mslhf -avg_slhtf -surface_latent_heat_flux", aliases="lhtflsfc lhflx",
             standard_names="surface_upward_latent_heat_flux"),
    Quantity("tauu", "Eastward stress", **_STRESS, positive="down",
             era5_names="ewss metss avg_iews", standard_names="surface_downward_eastward_stress"),
    Quantity("tauv", "Northward stress", **_STRESS, positive="down",
             era5_names="nsss mntss avg_inss", standard_names="surface_downward_northward_stress"),
    Quantity("sftlf", "Land fraction", **_define_ranges("1", (0, 1), (-0.01, 1.01)),
             era5_names="lsm land_sea_mask", aliases="land_fraction landfrac",
             standard_names="land_area_fraction land_binary_mask"),
    Quantity("tos", "Sea surface temperature", **_SEA_TEMPERATURE,
             aliases="sst sosstsst sst_m analysed_sst",
             standard_names="sea_surface_temperature bulk_sea_surface_temperature"),
    Quantity("sos", "Sea surface salinity", **_SALINITY,
             aliases="sss sosaline sss_m", standard_names="sea_surface_salinity"),
    Quantity("zos", "Sea level", **_HEIGHT,
             aliases="ssh sossheig ssh_m", standard_names="sea_surface_height_above_geoid"),
    Quantity("siconc", "Sea ice cover", **_define_ranges("%", (0, 100), (-25, 115), mean=(0, 100.1)),
             aliases="sic ci icec soicecov ice_cover sea_ice_fraction ice_conc",
             standard_names="sea_ice_area_fraction"),
    Quantity("sithick", "Sea ice thickness", **_HEIGHT, aliases="sithic"),
    Quantity("sivol", "Sea ice volume per area", **_HEIGHT, aliases="sivolu"),
    Quantity("sitemptop", "Ice surface temperature", "K", typical_range=(170, 345),
             aliases="sittop", standard_names="sea_ice_surface_temperature"),
    Quantity("siflsenstop", "Sensible heat into ice", **_HEAT_FLUX, positive="down"),
    Quantity("hfds", "Net surface heat flux", **_HEAT_FLUX, positive="down",
             aliases="qt sohefldo", standard_names="surface_downward_heat_flux_in_sea_water"),
    Quantity("rsntds", "Net shortwave", **_RADIATION, positive="down", global_mean_range=(30, 450),
             aliases="qsr soshfldo", standard_names="surface_net_downward_shortwave_flux"),
    Quantity("rlntds", "Net longwave", **_HEAT_FLUX, positive="down", global_mean_range=(-200, -5),
             aliases="qlw_oce", standard_names="surface_net_downward_longwave_flux"),
    Quantity("hfsso", "Sensible heat", **_HEAT_FLUX, positive="down", global_mean_range=(-150, 3),
             aliases="qsb_oce", standard_names="surface_downward_sensible_heat_flux"),
    Quantity("hflso", "Latent heat", **_HEAT_FLUX, positive="down", global_mean_range=(-400, -5),
             aliases="qla_oce", standard_names="surface_downward_latent_heat_flux"),
    Quantity("wfo", "Freshwater flux into the ocean", "kg m-2 s-1", typical_range=(-1, 1),
             aliases="-empmr -sowaflup",
             standard_names="water_flux_into_sea_water -water_flux_out_of_sea_ice_and_sea_water"),
    Quantity("tauuo", "Eastward stress on water", **_STRESS),
    Quantity("tauvo", "Northward stress on water", **_STRESS),
    Quantity("thetao", "Ocean temperature", **_SEA_TEMPERATURE, has_depth=True,
             aliases="toce votemper bigthetao thetao_con",
             standard_names="sea_water_potential_temperature sea_water_conservative_temperature"),
    Quantity("so", "Salinity", **_SALINITY, has_depth=True,
             aliases="soce vosaline so_abs",
             standard_names="sea_water_salinity sea_water_practical_salinity sea_water_absolute_salinity"),
    Quantity("thkcello", "Cell thickness", "m", has_depth=True,
             aliases="e3t vovvle3t", standard_names="cell_thickness"),
    Quantity("mlotst", "Mixed-layer depth", **_define_ranges("m", (0, 6000), (0, 12000)),
             aliases="mldr10_3 mldr10_1 somxl010",
             standard_names="ocean_mixed_layer_thickness_defined_by_sigma_t "
                            "ocean_mixed_layer_thickness_defined_by_sigma_theta"),
    Quantity("uo", "Current along x", **_CURRENT, has_depth=True, is_on_faces=True,
             aliases="uoce vozocrtx", standard_names="sea_water_x_velocity eastward_sea_water_velocity"),
    Quantity("vo", "Current along y", **_CURRENT, has_depth=True, is_on_faces=True,
             aliases="voce vomecrty", standard_names="sea_water_y_velocity northward_sea_water_velocity"),
    Quantity("umo", "Mass transport along x", "kg s-1", has_depth=True, is_on_faces=True,
             aliases="u_masstr", standard_names="ocean_mass_x_transport"),
    Quantity("vmo", "Mass transport along y", "kg s-1", has_depth=True, is_on_faces=True,
             aliases="v_masstr", standard_names="ocean_mass_y_transport"),
    Quantity("hfy", "Heat transport along y", "W", is_on_faces=True,
             aliases="v_heattr", standard_names="ocean_heat_y_transport"),
    Quantity("msftmz", "Overturning mass streamfunction", "kg s-1", has_depth=True, is_by_basin=True,
             aliases="msftyz msftmyz msftyyz"),
    Quantity("hfbasin", "Northward heat transport", "W", is_by_basin=True),
    Quantity("e3u", "Thickness at U points", "m", has_depth=True, is_on_faces=True),
    Quantity("e3v", "Thickness at V points", "m", has_depth=True, is_on_faces=True),
)
# fmt: on
QUANTITIES = {quantity.name: quantity for quantity in _TABLE}
_IDENTITIES = {
    name.lstrip("-"): Identity(quantity, -1 if name.startswith("-") else 1, rank)
    for quantity in _TABLE
    for rank, name in enumerate(
        f"{quantity.era5_names} {quantity.name} {quantity.aliases} {quantity.standard_names}".split()
    )
}


def identify_variable(name: str, attributes: Mapping[str, Any]) -> Identity | None:
    """Identify a variable by its name, or else by its `standard_name` attribute."""
    name = name.lower()
    by_name = _IDENTITIES.get(name)
    by_standard_name = _IDENTITIES.get(str(attributes.get("standard_name", "")).strip().lower())
    if not (match := by_name or by_standard_name) or name == "e3w":  # it has e3t's standard name
        return None
    quantity, sign = match.quantity, match.sign
    # NEMO's wfo is often upward, which only its standard_name states. ERA5's standard names are not
    # consulted: the CDS labels the downward slhf "surface_upward_latent_heat_flux".
    is_era5 = name in quantity.era5_names.replace("-", "").split()
    if by_standard_name and by_standard_name.quantity is quantity and not is_era5:
        sign = by_standard_name.sign
    if quantity.positive and (positive := str(attributes.get("positive")).strip().lower()) in ("up", "down"):
        sign = 1 if positive == quantity.positive else -1
    return Identity(quantity, sign, match.name_rank, is_named=bool(by_name))
