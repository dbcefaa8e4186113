"""The demo atmosphere: a small emulator of SPEEDY. It is not ACE2, and is unsuitable for research."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from fme.core.stepper_state import StepperState
from pydantic import Field

from atmos_adapter.ace.checkpoint import Checkpoint
from atmos_adapter.ace.forecasts import reseed_state
from atmos_adapter.ace.settings import Implementation
from atmos_adapter.ace.stepping import FmeAtmosphere, State
from atmos_adapter.demo.climatology import Climatology
from seamline.fields import Fields
from seamline.settings import Section
from seamline.time import Date, Window

CHECKPOINT = Path(__file__).parent / "data" / "stand_in.pt"
CLIMATOLOGY = Path(__file__).parent / "data" / "climatology.nc"

# The network damps synoptic variability, so each step adds SPEEDY anomalies scaled by this factor.
_PERTURBATION_SCALE = 0.5
# Anomalies of these depend on the underlying surface, so they cannot be shifted in longitude.
_UNPERTURBED_NAMES = ("surface_temperature", "TMP2m", "Q2m")


class DemoSettings(Section):
    save: list[str] = Field(default_factory=list)
    """Further outputs of the model to save, such as eastward_wind_2."""
    implementation: Implementation = "auto"
    """As for `ace`."""


class Demo(FmeAtmosphere):
    Settings = DemoSettings
    reseed = staticmethod(reseed_state)

    def __init__(self, settings: DemoSettings, period: Window) -> None:
        name = "Seamline's demo atmosphere (a small emulator of SPEEDY)"
        self._climatology = Climatology(CLIMATOLOGY)
        super().__init__(
            name, Checkpoint(CHECKPOINT), self._climatology, period, 1, settings.save, settings.implementation
        )

    def start(self, date: Date, member: int) -> State:
        return self.build_state(self._climatology.build_initial_state(date, member), seed=member)

    def advance(self, state: State, surface: Fields, window: Window) -> tuple[State, Fields]:
        stepper_state = StepperState.from_state_dict(state.stepper_state)
        seed = torch.randint(2**62, (), generator=stepper_state.random_state.generator)
        anomalies = self._climatology.sample_anomalies(np.random.default_rng(int(seed)))
        scaled = self._to_tensor(_PERTURBATION_SCALE * anomalies).unbind(1)
        by_name = dict(zip(self._climatology.anomaly_names, scaled, strict=True))
        perturbed = {
            name: field if name in _UNPERTURBED_NAMES else field + by_name[name]
            for name, field in state.fields.items()
        }
        return super().advance(
            replace(state, fields=perturbed, stepper_state=stepper_state.to_state_dict()), surface, window
        )
