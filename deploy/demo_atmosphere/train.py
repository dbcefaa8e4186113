"""Train the demo atmosphere on the output of run_speedy.py, and write the two files that the package ships.

    python train.py SPEEDY_DIRECTORY atmos_adapter/demo/data

Stage 1 trains on single steps, which leaves a climate drift. Stage 2 also starts from the network's own
rollouts and scores them against SPEEDY at the same date, which reduces the mean bias.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import dacite
import numpy as np
import torch
import xarray as xr
from fme.ace.stepper import Stepper, StepperConfig
from fme.core.coordinates import HybridSigmaPressureCoordinate, LatLonCoordinates
from fme.core.dataset_info import DatasetInfo
from fme.core.step.args import StepArgs

from atmos_adapter.ace.names import ICE, LAND, OCEAN, SURFACE_TEMPERATURE
from atmos_adapter.ace.stepping import Tensors
from atmos_adapter.demo import CHECKPOINT, CLIMATOLOGY
from atmos_adapter.demo.climatology import ANOMALY_PREFIX, NEW_YEAR, STEP, Climatology

UPPER_AIR = [
    *(
        f"{name}_{level}"
        for name in ("air_temperature", "eastward_wind", "northward_wind")
        for level in (2, 4)
    ),
    "specific_total_water_4",
]
PROGNOSTIC = [SURFACE_TEMPERATURE, "PRESsfc", "TMP2m", "Q2m", "UGRD10m", "VGRD10m", *UPPER_AIR]
FORCING = [LAND, OCEAN, ICE, "HGTsfc", "land_season", "DSWRFtoa"]
NON_NEGATIVE = ["PRATEsfc", "DSWRFsfc", "USWRFsfc", "DLWRFsfc", "ULWRFsfc"]
OUTPUTS = [*PROGNOSTIC, "LHTFLsfc", "SHTFLsfc", *NON_NEGATIVE]
STEPS_PER_YEAR = 1460
STAGE_1_UPDATES, STAGE_2_UPDATES = 1500, 3500
ROLLOUT_COUNT, ROLLOUT_STEPS = 32, 120
CREDIT = (
    "Derived from a run of SPEEDY (Molteni 2003; Kucharski et al. 2006) in jcm 3.0.0 (Apache-2.0), "
    "and from the boundary data that jcm takes from speedy.f90 (see NOTICE)."
)


def read_speedy(path: Path) -> dict[str, np.ndarray]:
    """Row i is the mean over step i of the year, and the surface during it."""
    year = dict(np.load(path))
    year[SURFACE_TEMPERATURE] = np.where(year[LAND] < 0.5, year["sea_temperature"], year["land_temperature"])
    return year


def write_climatology(year: dict[str, np.ndarray], path: Path) -> None:
    monthly = {
        name: np.stack([month.mean(axis=0) for month in np.array_split(year[name], 12)])
        for name in (*PROGNOSTIC, "ice_concentration", "land_temperature")
    }
    soil = monthly.pop("land_temperature")
    monthly["land_season"] = (soil - soil.mean(axis=0)) * year[LAND]  # SPEEDY's land is prescribed too
    variables = {name: (("month", "lat", "lon"), values) for name, values in monthly.items()}
    for name in PROGNOSTIC:
        samples = [
            year[name][(2 * month + 1) * STEPS_PER_YEAR // 24] - monthly[name][month]
            for month in (0, 3, 6, 9)
        ]
        variables[ANOMALY_PREFIX + name] = ("sample", "lat", "lon"), np.stack(samples)
    quantization = {
        name: {"zlib": True, "complevel": 9, "significant_digits": 12 if "temperature" in name else 7}
        | {"quantize_mode": "BitRound"}
        for name in variables
    }
    variables |= {name: (("lat", "lon"), np.float32(year[name])) for name in (LAND, "HGTsfc")}
    attributes = {"title": "Climatology of Seamline's demo atmosphere", "source": CREDIT, "format": 1}
    xr.Dataset(variables, {"lat": year["lat"], "lon": year["lon"]}, attributes).to_netcdf(
        path, encoding=quantization
    )


def build_training_tensors(year: dict[str, np.ndarray], climatology: Climatology) -> Tensors:
    """Inputs at the start of each step, and outputs over it, as (step, lat, lon)."""
    forcing = [climatology.read_forcing(NEW_YEAR + step * STEP) for step in range(STEPS_PER_YEAR)]
    climatological = {name: np.stack([inputs[name] for inputs in forcing]) for name in forcing[0]}
    data = {name: year[name] for name in OUTPUTS} | {name: climatological[name] for name in FORCING}
    data[ICE] = year["ice_concentration"] * (1 - data[LAND])
    data[OCEAN] = 1 - data[LAND] - data[ICE]
    data["DSWRFtoa"] = insolation = np.roll(
        climatological["DSWRFtoa"], -1, axis=0
    )  # its timestamp is the end of the step
    # SPEEDY has no diurnal cycle: distribute each day's shortwave in proportion to the insolation.
    daily = insolation.reshape(-1, 4, *insolation.shape[1:]).mean(axis=1).repeat(4, axis=0)
    for name in ("DSWRFsfc", "USWRFsfc"):
        data[name] = data[name] * insolation / np.maximum(daily, 1e-3)
    # The predicted ocean surface temperature is used only under uncoupled ice, so its target is the climatology.
    data["given_surface"] = data[SURFACE_TEMPERATURE]
    data[SURFACE_TEMPERATURE] = np.where(
        year[LAND] < 0.5, climatological[SURFACE_TEMPERATURE], data["given_surface"]
    )
    return {name: torch.tensor(values, dtype=torch.float32) for name, values in data.items()}


def build_stepper(data: Tensors, lat: np.ndarray, lon: np.ndarray) -> Stepper:
    used = [*FORCING, *OUTPUTS]
    step = {
        "builder": {
            "type": "SphericalFourierNeuralOperatorNet",
            "config": {"embed_dim": 48, "num_layers": 2, "operator_type": "dhconv"},
        },
        "in_names": [*FORCING, *PROGNOSTIC],
        "out_names": OUTPUTS,
        "next_step_forcing_names": ["DSWRFtoa"],
        "normalization": {
            "network": {
                "means": {name: data[name].mean().item() for name in used},
                "stds": {name: data[name].std().item() for name in used},
            }
        },
        "ocean": {"surface_temperature_name": SURFACE_TEMPERATURE, "ocean_fraction_name": OCEAN},
        "corrector": {"force_positive_names": ["Q2m", *NON_NEGATIVE], "keep_gradient_through_clamps": True},
    }
    config = dacite.from_dict(StepperConfig, {"step": {"type": "single_module", "config": step}})
    return config.get_stepper(
        DatasetInfo(
            horizontal_coordinates=LatLonCoordinates(
                lat=torch.tensor(lat).float(), lon=torch.tensor(lon).float()
            ),
            vertical_coordinate=HybridSigmaPressureCoordinate(ak=torch.zeros(2), bk=torch.tensor([0.0, 1.0])),
            timestep=STEP,
        )
    )


class Trainer:
    def __init__(self, stepper: Stepper, data: Tensors, lat: np.ndarray) -> None:
        self.stepper, self.data = stepper, data
        self.is_ocean = data[LAND][0] < 0.5
        # Weight the ocean above land, and the poles above their area because of sea ice.
        weight = torch.tensor(np.cos(np.radians(lat)).clip(0.5)).float()[:, None] * (
            0.25 + 0.75 * self.is_ocean
        )
        self.weight = weight / weight.mean()
        scale = {name: max(data[name].var(dim=0).mean().sqrt(), data[name].std() / 4) for name in OUTPUTS}
        scale |= {name: 2 * scale[name] for name in UPPER_AIR}
        scale |= {
            name: scale[name] / 5 for name in ("DSWRFsfc", "USWRFsfc")
        }  # their variance is mostly diurnal
        self.scale = torch.stack([scale[name] for name in OUTPUTS])[:, None, None]

    def get_reference_state(self, steps: torch.Tensor) -> Tensors:
        return {name: self.data[name][steps - 1] for name in PROGNOSTIC}

    def advance(self, state: Tensors, steps: torch.Tensor) -> tuple[Tensors, torch.Tensor]:
        """Step as the adapter does, and return the next state and the loss."""
        surface = torch.where(self.is_ocean, self.data["given_surface"][steps], state[SURFACE_TEMPERATURE])
        inputs = state | {name: self.data[name][steps] for name in FORCING} | {SURFACE_TEMPERATURE: surface}
        output = self.stepper.step(StepArgs(inputs, inputs | {OCEAN: torch.zeros_like(surface)})).output
        error = torch.stack([output[name] - self.data[name][steps] for name in OUTPUTS], dim=1) / self.scale
        zonal_bias = (error * self.weight).mean(
            dim=-1
        )  # small next to synoptic errors, so it has its own loss term
        loss = (error.square() * self.weight).mean() + 2 * zonal_bias.square().mean()
        return {name: output[name] for name in PROGNOSTIC}, loss

    def iter_updates(self, update_count: int, learning_rate: float) -> Iterator[int]:
        """Yield the update index, then apply the gradient that the caller's loop body computed."""
        parameters = list(self.stepper.modules.parameters())
        optimizer = torch.optim.AdamW(parameters, learning_rate, betas=(0.9, 0.98), fused=True)
        for update in range(update_count):
            optimizer.param_groups[0]["lr"] = learning_rate * min(
                (update + 1) / 30, 1 - update / update_count
            )
            optimizer.zero_grad()
            yield update
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()

    def train_single_steps(self) -> None:
        for update in self.iter_updates(STAGE_1_UPDATES, 5e-3):
            steps = torch.randint(1, STEPS_PER_YEAR, (2,))
            _, loss = self.advance(self.get_reference_state(steps), steps)
            loss.backward()
            if update % 250 == 0:
                print(f"stage 1, update {update}: loss {loss.item():.3f}", flush=True)

    def train_rollouts(self, path: Path) -> None:
        steps = torch.randint(1, STEPS_PER_YEAR - 2, (ROLLOUT_COUNT,))
        rollouts = self.get_reference_state(steps)
        for update in self.iter_updates(STAGE_2_UPDATES, 2.5e-3):
            batch = torch.randperm(ROLLOUT_COUNT)[:2]
            state, loss = {name: rollouts[name][batch] for name in PROGNOSTIC}, torch.zeros(())
            for lead in range(2):
                state, step_loss = self.advance(state, steps[batch] + lead)
                loss = loss + step_loss / 2
            loss.backward()

            steps[batch] += 2
            ended = (steps >= STEPS_PER_YEAR - 2) | (
                torch.rand(ROLLOUT_COUNT) < 4 / ROLLOUT_COUNT / ROLLOUT_STEPS
            )
            steps[ended] = torch.randint(1, STEPS_PER_YEAR - 2, (int(ended.sum()),))
            for name, reference in self.get_reference_state(steps[ended]).items():
                rollouts[name][batch] = state[name].detach()
                rollouts[name][ended] = reference
            if update % 250 == 249:
                print(f"stage 2, update {update}: loss {loss.item():.3f}", flush=True)
                torch.save({"stepper": self.stepper.get_state()}, path)


def main(speedy_directory: Path, output_directory: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    write_climatology(read_speedy(speedy_directory / "held_out.npz"), output_directory / CLIMATOLOGY.name)
    year = read_speedy(speedy_directory / "training.npz")
    data = build_training_tensors(year, Climatology(output_directory / CLIMATOLOGY.name))
    trainer = Trainer(build_stepper(data, year["lat"], year["lon"]), data, year["lat"])
    trainer.train_single_steps()
    trainer.train_rollouts(output_directory / CHECKPOINT.name)
    torch.save({"stepper": trainer.stepper.get_state()}, output_directory / CHECKPOINT.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
