"""Generate the demo atmosphere's training data: two years of jcm's SPEEDY, as 6-hour means under ACE's names.

    python run_speedy.py OUTPUT_DIRECTORY        # in an environment with jcm==3.0.0

`training.npz` is a year over a perturbed surface, from which the network learns the response to SST and ice.
`held_out.npz` is the next year, over SPEEDY's climatology.
"""

import sys
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jcm.forcing import ForcingData
from jcm.model import Model
from jcm.physics.speedy.speedy_coords import get_speedy_coords
from jcm.predictions import ModelPredictions
from jcm.terrain import TerrainData
from scipy.ndimage import gaussian_filter, map_coordinates

CLIMATOLOGY = files("jcm.data.bc.t30.clim")
STEPS_PER_YEAR, SPIN_UP_STEPS = 1460, 244  # the spin-up is November and December
FREEZING_POINT = 271.4  # K, SPEEDY's value
LEVELS = (2, 4)  # sigma 0.2 and 0.51

Arrays = dict[str, np.ndarray]


def interpolate_monthly(monthly: np.ndarray, step: int) -> np.ndarray:
    """Interpolate (lon, lat, month) means between the middles of the months."""
    month, weight = divmod(12 * step / STEPS_PER_YEAR - 0.5, 1)
    return (1 - weight) * monthly[..., int(month) % 12] + weight * monthly[..., int(month + 1) % 12]


def generate_red_noise(
    rng: np.random.Generator, sigma_cells: tuple[float, float], decorrelation_days: float
) -> Iterator[np.ndarray]:
    """Yield 6-hourly smooth (lon, lat) AR(1) fields with unit variance and the given e-folding time."""

    def sample_smooth_field() -> np.ndarray:
        field = gaussian_filter(rng.standard_normal((96, 48)), sigma_cells, mode="wrap")
        return field / field.std()

    autocorrelation, field = np.exp(-0.25 / decorrelation_days), sample_smooth_field()
    while True:
        field = autocorrelation * field + np.sqrt(1 - autocorrelation**2) * sample_smooth_field()
        yield field


def generate_surfaces(
    monthly: xr.Dataset, steps: range, amplitude: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Temperature and ice concentration at each step, with anomalies scaled by `amplitude`.

    SPEEDY's "SST" is already a blend of ice and water, down to 237 K, so it carries the ice's temperature.
    """
    rng = np.random.default_rng(0)
    sst_noise, ice_noise, edge_noise = (
        generate_red_noise(rng, (4, 2.5), 15),
        generate_red_noise(rng, (8, 3), 6),
        generate_red_noise(rng, (10, 4), 15),
    )
    lon, lat = np.indices((96, 48))
    for step in steps:
        mean_temperature, mean_concentration = (
            interpolate_monthly(monthly.sst.values, step),
            interpolate_monthly(monthly.icec.values, step),
        )
        polar = np.clip((np.abs(monthly.lat.values) - 35) / 15, 0, 1)
        coordinates = [lon, lat + amplitude * 1.3 * polar * next(edge_noise)]
        temperature = map_coordinates(mean_temperature, coordinates, order=1, mode="nearest")
        concentration = map_coordinates(mean_concentration, coordinates, order=1, mode="nearest")
        global_anomaly = 1.5 * np.sin(2 * np.pi * step / 290)
        temperature += amplitude * (
            (1 - concentration) * (1.5 * next(sst_noise) + global_anomaly)
            + concentration * 5 * next(ice_noise)
        )
        floor = FREEZING_POINT - concentration * 42
        yield np.clip(temperature, floor, 273.15 + (1 - concentration) * 40), concentration


def convert_to_ace_variables(means: ModelPredictions) -> Arrays:
    dynamics, physics = means.dynamics, means.physics
    exchange, surface, shortwave = (
        physics["surface_exchange"],
        physics["_surface_flux"],
        physics["_shortwave_rad"],
    )
    temperature, humidity = np.asarray(dynamics.temperature)[0], np.asarray(dynamics.specific_humidity)[0]
    fields = {
        "PRESsfc": 1e5 * dynamics.normalized_surface_pressure,
        "TMP2m": surface.t0,
        # SPEEDY has no 2 m humidity. Assume the relative humidity of the lowest level.
        "Q2m": humidity[-1] * np.exp(0.065 * (np.asarray(surface.t0) - temperature[-1])),
        "UGRD10m": exchange.wind_u,
        "VGRD10m": exchange.wind_v,
        "land_temperature": surface.tskin,
        "LHTFLsfc": exchange.latent_heat_flux,
        "SHTFLsfc": exchange.sensible_heat_flux,
        "PRATEsfc": exchange.precipitation,
        "DSWRFsfc": shortwave.rsds,
        "USWRFsfc": shortwave.rsds - shortwave.rsns,
        "DLWRFsfc": surface.rlds,
        "ULWRFsfc": surface.rlus,
    }
    for level in LEVELS:
        fields[f"air_temperature_{level}"] = temperature[level]
        fields[f"eastward_wind_{level}"] = np.asarray(dynamics.u_wind)[0, level]
        fields[f"northward_wind_{level}"] = np.asarray(dynamics.v_wind)[0, level]
    fields["specific_total_water_4"] = humidity[4]
    return fields


def main(output_directory: Path) -> None:
    coords = get_speedy_coords()
    terrain = TerrainData.from_file(CLIMATOLOGY / "terrain.nc", coords)
    forcing = ForcingData.from_file(CLIMATOLOGY / "forcing.nc", coords, align_mode="wrap_year")
    monthly, terrain_data = (
        xr.load_dataset(CLIMATOLOGY / "forcing.nc"),
        xr.load_dataset(CLIMATOLOGY / "terrain.nc"),
    )
    model = Model(coords=coords, terrain=terrain, start_time="2000-11-01")
    static = {
        "lat": terrain_data.lat,
        "lon": terrain_data.lon,
        "land_fraction": terrain_data.lsm.T,
        "HGTsfc": terrain_data.orog.T,
    }

    advance = model.run
    year = range(STEPS_PER_YEAR)
    for name, steps, amplitude in [
        ("", range(-SPIN_UP_STEPS, 0), 0),
        ("training", year, 1),
        ("held_out", year, 0),
    ]:
        rows = []
        for temperature, concentration in generate_surfaces(monthly, steps, amplitude):
            step_forcing = forcing.copy(
                sea_surface_temperature=jnp.float32(temperature), sice_am=jnp.float32(concentration)
            )
            means = advance(forcing=step_forcing, save_interval=0.25, total_time=0.25, output_averages=True)
            advance = model.resume
            blend = temperature + concentration * (np.minimum(temperature, FREEZING_POINT) - temperature)
            row = convert_to_ace_variables(means) | {
                "sea_temperature": blend,
                "ice_concentration": concentration,
            }
            rows.append({key: np.float32(value).reshape(96, 48).T for key, value in row.items()})
        print(name or "spin-up", {key: float(value.mean()) for key, value in rows[-1].items()}, flush=True)
        if name:
            np.savez(
                output_directory / name,
                **static,
                **{key: np.stack([row[key] for row in rows]) for key in rows[0]},
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
