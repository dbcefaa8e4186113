"""Convert a network's output variables to `ATMOSPHERE_FIELDS`, in SI units and positive downward."""

from collections.abc import Callable, Collection
from datetime import timedelta
from typing import NamedTuple

import numpy as np

import fluxes
from atmos_adapter.plausible import HUMIDITY_PER_KELVIN, clip_small_negatives
from seamline.errors import BlowUpError
from seamline.fields import Array, Fields


class Formula(NamedTuple):
    """The names of output variables, and the function of them that gives a field."""

    names: tuple[str, ...]
    function: Callable[..., Array]


class OutputConverter:
    """Chooses a formula for each field that the output variables can give."""

    def __init__(self, variables: Collection[str], step: timedelta, is_camulator: bool) -> None:
        level = max((k for k in range(len(variables)) if f"u{k}k" in variables), default=0)  # 0 is the top
        self._formulae: dict[str, Formula] = {}
        for field, candidates in _list_formulae(step, level, "sp" if "sp" in variables else "msl").items():
            if usable := [formula for formula in candidates if set(formula.names) <= set(variables)]:
                self._formulae[field] = usable[0]
        if not is_camulator:
            # Only CAMulator's are known to be positive down: ACE's wrapper uses the same names for positive up.
            for field in ("sensible_heat", "latent_heat"):
                self._formulae.pop(field, None)
        self.fields = tuple(self._formulae)
        self.variables = {name for names, _ in self._formulae.values() for name in names}
        approximations = {
            "q1000": "Humidity at 1000 hPa is used as the 2 m humidity.",
            f"qtot{level}k": "Humidity at 2 m keeps the relative humidity of the lowest model level.",
            "ws10m": "Wind has the speed at 10 m and the direction of the lowest model level.",
        }
        self.notes = [note for name, note in approximations.items() if name in self.variables]

    def convert_outputs(self, outputs: Fields) -> Fields:
        """`outputs` holds each of `variables` as a (lat, lon) array."""
        return clip_small_negatives(
            {
                field: function(*(outputs[name] for name in names))
                for field, (names, function) in self._formulae.items()
            }
        )


def _list_formulae(step: timedelta, level: int, pressure: str) -> dict[str, list[Formula]]:
    """For each field, its formulae in order of preference. `level` is the index of the lowest model level."""
    hours, per_second = step // timedelta(hours=1), 1 / step.total_seconds()

    def scale(name: str, factor: float = 1) -> Formula:
        return Formula((name,), lambda values: factor * values)

    def convert_sums(name: str, factor: float) -> list[Formula]:
        return [scale(name + suffix, factor) for suffix in (f"{hours:02d}", f"{hours}h", f":sum:{hours}h")]

    eastward, northward = f"u{level}k", f"v{level}k"
    return {
        "eastward_wind": [scale("u10m"), Formula(("ws10m", eastward, northward), _compute_wind_component)],
        "northward_wind": [scale("v10m"), Formula(("ws10m", northward, eastward), _compute_wind_component)],
        "air_temperature": [scale("t2m")],
        "pressure": [scale(pressure)],
        "specific_humidity": [
            scale("q2m"),
            Formula(("d2m", pressure), _convert_dew_point),
            scale("q1000"),
            Formula((f"qtot{level}k", f"t{level}k", "t2m"), _extrapolate_humidity),
        ],
        "shortwave_down": [*convert_sums("ssrd", per_second), scale("msdwswrf")],
        "longwave_down": [*convert_sums("strd", per_second), scale("msdwlwrf")],
        "precipitation": [scale("tpf"), *convert_sums("tp", 1000 * per_second)],
        "shortwave_net": [Formula(("msdwswrf", "msuwswrf"), np.subtract)],
        "longwave_net": [Formula(("msdwlwrf", "msuwlwrf"), np.subtract)],
        "sensible_heat": [scale("msshf")],
        "latent_heat": [scale("mslhf")],
        "eastward_stress": [scale("iews")],
        "northward_stress": [scale("inss")],
    }


def _compute_wind_component(speed: Array, component: Array, other_component: Array) -> Array:
    """One component of a wind of `speed` that is parallel to a model level's wind. It is 0 where that wind is 0."""
    return np.maximum(speed, 0) * component / np.maximum(np.hypot(component, other_component), 1e-20)


def _extrapolate_humidity(humidity: Array, level_temperature: Array, temperature: Array) -> Array:
    return humidity * np.exp(HUMIDITY_PER_KELVIN * (temperature - level_temperature))


def _convert_dew_point(dew_point: Array, pressure: Array) -> Array:
    try:
        return fluxes.saturation_humidity(temperature=dew_point, pressure=pressure)
    except ValueError as error:
        raise BlowUpError(f"The network's d2m and pressure give no humidity: {error}") from None
