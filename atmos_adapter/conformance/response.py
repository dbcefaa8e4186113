"""The heat flux and zonal wind feedbacks to an SST anomaly in Nino 3, which set the amplitude of ENSO."""

import numpy as np

import fluxes
from atmos_adapter.conformance.idealized_run import IdealizedRun, select_cells
from fluxes.constants import STEFAN_BOLTZMANN, WATER_ALBEDO, WATER_EMISSIVITY
from seamline.fields import Array, Fields
from seamline.regions import REGIONS

SST_ANOMALY = 2.0  # K


def measure_nino3_response(run: IdealizedRun) -> dict[str, float]:
    """Return the response to `SST_ANOMALY` in Nino 3, per kelvin, over the second half of `run`.

    Returns:
        `net_heat` and its four components in Nino 3, in W m-2 K-1 and positive downward, and `eastward_wind`
        in Nino 4, in m s-1 K-1.
    """
    nino3, step_count = select_cells(REGIONS["nino3"], run.grid), len(run.windows) - 1

    def compute_means(outputs: list[Fields], sst_anomaly: Array | float) -> dict[str, float]:
        outputs, sst = outputs[step_count // 2 :], run.build_surface(sst_anomaly)["sea_temperature"]
        series = [_compute_heat_fluxes(sst, fields, run) for fields in outputs]
        heat = {
            name: run.average(np.mean([step[name] for step in series], axis=0), nino3) for name in series[0]
        }
        wind = run.average(np.mean([fields["eastward_wind"] for fields in outputs], axis=0), REGIONS["nino4"])
        return {"net_heat": sum(heat.values()), **heat, "eastward_wind": wind}

    control = compute_means(run.control[1:], 0.0)
    perturbed = compute_means(run.run_branch(step_count, SST_ANOMALY * nino3), SST_ANOMALY * nino3)
    return {name: (perturbed[name] - control[name]) / SST_ANOMALY for name in control}


def _compute_heat_fluxes(sst: Array, fields: Fields, run: IdealizedRun) -> Fields:
    """Use the atmosphere's fluxes where it provides them, and bulk formulae otherwise, as the router does."""
    heat = {
        "shortwave_net": (1 - WATER_ALBEDO) * fields["shortwave_down"],
        "longwave_net": WATER_EMISSIVITY * (fields["longwave_down"] - STEFAN_BOLTZMANN * sst**4),
    }
    turbulent = ("sensible_heat", "latent_heat")
    if not all(name in fields for name in turbulent):
        bulk = fluxes.open_water(
            wind_speed=np.hypot(fields["eastward_wind"], fields["northward_wind"]),
            sea_temperature=sst,
            latitude=run.grid.lat[:, None].astype(np.float32),
            wind_height=run.description.wind_height,
            air_height=run.description.air_height,
            air_temperature=fields["air_temperature"],
            specific_humidity=fields["specific_humidity"],
            pressure=fields["pressure"],
            shortwave_down=fields["shortwave_down"],
            longwave_down=fields["longwave_down"],
        )
        heat |= dict(zip(turbulent, (bulk.sensible, bulk.latent), strict=True))
    return heat | {name: fields[name] for name in (*heat, *turbulent) if name in fields}
