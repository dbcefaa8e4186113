"""Observed values from the literature, by the scorecard's key."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Observation:
    label: str
    value: float
    units: str
    source: str


_RAPID = "RAPID, 2004-2020 (Johns et al. 2023)"
TRANSPORTS = {
    "amoc": Observation("Atlantic overturning at 26.5°N", 16.9, "Sv", _RAPID),
    "amoc_heat_transport": Observation("Atlantic heat transport at 26.5°N", 1.2, "PW", _RAPID),
    "drake_passage": Observation(
        "Drake Passage transport", 173.3, "Sv", "cDrake, 2007-2011 (Donohue et al. 2016)"
    ),
}

# From share/EnsoMetrics/obs2obs_historical_ENSO_{perf,proc}_v20201231_allObservations.json of the CLIVAR package,
# https://github.com/CLIVAR-PRP/ENSO_metrics (BSD-3-Clause), converted to SI units.
_TROPFLUX = "TropFlux, 1979-2018 (Planton et al. 2021)"
_AVISO = "TropFlux and AVISO, 1993-2018 (Planton et al. 2021)"
ENSO_METRICS = {
    "enso_amplitude": Observation("Niño 3.4 amplitude", 0.904, "K", _TROPFLUX),
    "enso_seasonality": Observation("Niño 3.4 seasonality", 2.053, "1", _TROPFLUX),
    "enso_skewness": Observation("Niño 3.4 skewness", 0.397, "1", _TROPFLUX),
    "enso_duration": Observation("Niño 3.4 duration", 13, "months", _TROPFLUX),
    "enso_stress_feedback": Observation("Niño 4 stress on Niño 3 SST", 0.01415, "N m-2 K-1", _TROPFLUX),
    "enso_sea_level_feedback": Observation("Niño 3 sea level on Niño 4 stress", 3.015, "m3 N-1", _AVISO),
    "enso_thermocline_feedback": Observation("Niño 3 SST on its sea level", 12.69, "K m-1", _AVISO),
    "enso_heat_flux_feedback": Observation("Niño 3 heat flux on its SST", -15.65, "W m-2 K-1", _TROPFLUX),
}
