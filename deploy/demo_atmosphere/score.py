"""Score the demo atmosphere's second free-running year against SPEEDY's held-out year, over the same surface.

python score.py SPEEDY_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np

from atmos_adapter.ace.names import FIELD_TERMS, LAND
from atmos_adapter.demo import Demo
from atmos_adapter.demo.climatology import NEW_YEAR, STEP
from seamline.fields import Fields
from seamline.time import Window

HEAT_FLUX_NAMES = ("shortwave_net", "longwave_net", "sensible_heat", "latent_heat")
JANUARY, JULY = slice(0, 124), slice(724, 848)


def run_second_year(speedy: Fields, sst_anomaly: float = 0.0) -> Fields:
    steps = len(speedy["sea_temperature"])
    period = Window(NEW_YEAR, NEW_YEAR + 2 * steps * STEP)
    demo = Demo(Demo.Settings(), period)
    state, outputs = demo.start(period.start, 0), []
    for step, window in enumerate(period.split(STEP)):
        surface = {
            "surface_temperature": speedy["sea_temperature"][step % steps] + sst_anomaly,
            "ice_fraction": speedy["ice_concentration"][step % steps],
            "coupled": speedy[LAND] < 1,
        }
        state, fields = demo.advance(state, surface, window)
        outputs.append(fields)
    return add_net_heat({name: np.stack([fields[name] for fields in outputs[steps:]]) for name in outputs[0]})


def add_net_heat(fields: Fields) -> Fields:
    return fields | {"net_heat": np.sum([fields[name] for name in HEAT_FLUX_NAMES], axis=0)}


def main(speedy_directory: Path) -> None:
    speedy = dict(np.load(speedy_directory / "held_out.npz"))
    demo_fields = run_second_year(speedy)
    speedy_fields = add_net_heat(
        {
            field: np.sum([sign * speedy[name] for name, sign in terms.items()], axis=0)
            for field, terms in FIELD_TERMS.items()
            if field in demo_fields
        }
    )
    lat = speedy["lat"][:, None]
    ocean_weights = np.cos(np.radians(lat)) * (speedy[LAND] < 0.1)
    ice_free_weights = ocean_weights * (speedy["ice_concentration"].max(axis=0) < 0.01)

    def average(values: np.ndarray, weights: np.ndarray = ice_free_weights) -> float:
        return float(np.average(values.mean(axis=0) if values.ndim == 3 else values, weights=weights))

    print(
        "Annual means over ice-free ocean: correlation, demo, SPEEDY, RMSE, ratio of day-to-day variability"
    )
    for name in demo_fields:
        pair = demo_fields[name], speedy_fields[name]
        actual, expected = (values.mean(axis=0, dtype=float) for values in pair)
        covariance = np.cov(actual.ravel(), expected.ravel(), aweights=ice_free_weights.ravel())
        correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
        variability = [average((values[4:] - values[:-4]).std(axis=0)) for values in pair]
        variability_ratio = variability[0] / variability[1]
        error = average((actual - expected) ** 2) ** 0.5
        print(
            f"{name:18} {correlation:.3f} {average(actual):10.4g} {average(expected):10.4g} "
            f"{error:9.3g} {variability_ratio:.0%}"
        )
    print(
        "Wind speed:",
        *(
            f"{average(np.hypot(fields['eastward_wind'], fields['northward_wind'])):.1f}"
            for fields in (demo_fields, speedy_fields)
        ),
    )

    print("Polar oceans: demo, SPEEDY")
    for region, weights in {
        "north of 75 N": ocean_weights * (lat > 75),
        "south of 65 S": ocean_weights * (lat < -65),
    }.items():
        for month, steps in {"January": JANUARY, "July": JULY}.items():
            for name in ("air_temperature", "longwave_down", "shortwave_down"):
                print(
                    region,
                    month,
                    name,
                    *(
                        f"{average(fields[name][steps], weights):.0f}"
                        for fields in (demo_fields, speedy_fields)
                    ),
                )
    response = average(run_second_year(speedy, sst_anomaly=1.0)["net_heat"] - demo_fields["net_heat"])
    print(f"Net surface heat flux response to a uniform SST anomaly of 1 K: {response:+.1f} W m-2")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
