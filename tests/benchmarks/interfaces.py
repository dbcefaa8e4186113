"""Every command and public function, on a small and a large input.

Commands are whole processes, start-up included. Each figure is the faster of two calls, so compiled code is cached.
"""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fluxes
from coupler.plugins.emulators import api
from coupler.plugins.report import analyses, enso, series
from coupler.plugins.sources import open_sources
from coupler.remap import Remapper
from nemo_config import read_grid
from tests.coupler.plugins.emulators.systems import make_annual_dataset
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset
from tests.fluxes.samples import sample_weather
from tests.helpers.cli import make_run, run_cli
from tests.tripolar import Tripolar, is_sea, make_gaussian_grid

IMPORTS = {
    "fluxes": "import fluxes; fluxes.open_water",
    "remapping": "import coupler.remap; from nemo_config import read_grid",
    "the report": "from coupler.plugins.report import analyses, enso, series",
    "emulators": "from coupler.plugins.emulators import api",
}


def time_call(call, output_directory=None):
    times = []
    for _ in range(2):
        if output_directory:
            shutil.rmtree(output_directory, ignore_errors=True)
        start_time = time.perf_counter()
        call()
        times.append(time.perf_counter() - start_time)
    return min(times)


def time_command(*arguments, output_directory=None):
    return time_call(lambda: run_cli(*arguments), output_directory)


def benchmark_commands(directory, large):
    run, new = directory / "run", directory / "new"
    size = {"length": "2 months", "leg_length": "1 month", "members": 2} if large else {"length": "1 day"}
    yield "--help", time_command("--help")
    yield "init", time_command("init", new, output_directory=new)
    yield "adapters", time_command("adapters")
    yield (
        "run",
        time_call(lambda: run_cli("run", make_run(run, start="2001-01-01", **size)), output_directory=run),
    )
    yield "check", time_command("check", run)
    yield "status", time_command("status", run)
    yield "stop", time_command("stop", run)
    yield (
        "branch",
        time_command(
            "branch", run, new, "--date", "2001-03-01" if large else "2001-01-02", output_directory=new
        ),
    )
    yield "submit --dry-run", time_command("submit", run, "--dry-run")
    make_run(new, length="1 year", atmosphere={"model": "demo"})
    yield "adapters test", time_command("adapters", "test", new, "--days", 30 if large else 1)


def benchmark_report(directory, large):
    path = save_dataset(make_synthetic_dataset(*((30, 3) if large else (11, 20))), directory / "climate.nc")
    yield "report", time_command("report", path, "-o", directory / "report")
    member = open_sources([path])[0].members[0]
    yield "open_sources", time_call(lambda: open_sources([path]))
    sst, precipitation, ice, thetao = (
        member[name].array().load() for name in ("tos", "pr", "siconc", "thetao")
    )
    index = analyses.nino34(sst)
    calls = {
        **dict.fromkeys((analyses.area_mean, analyses.time_mean, analyses.drift, analyses.nino34), (sst,)),
        analyses.ice_extent: (ice,),
        analyses.interior: (thetao,),
        analyses.regression: (precipitation, index),
        enso.spectrum: ([index],),
        series.trend: (index,),
    }
    for function, arguments in calls.items():
        yield function.__name__, time_call(partial(function, *arguments))


def benchmark_emulators(directory, large):
    tas = make_annual_dataset(1000, shape=(64, 128)) if large else make_annual_dataset()
    path, fitted = save_dataset(tas, directory / "tas.nc"), directory / "emulator.nc"
    yield "emulate fit", time_command("emulate", "fit", path, "-o", fitted)
    yield "emulate forecast", time_command("emulate", "forecast", fitted, "-o", directory / "forecast.nc")
    yield "emulate score", time_command("emulate", "score", "--train", path)
    yield (
        "emulate score --page",
        time_command("emulate", "score", "--train", path, "--page", directory / "page.html"),
    )
    emulator = api.load(fitted)
    yield "api.fit", time_call(lambda: api.fit(tas))
    yield "api.forecast", time_call(lambda: api.forecast(emulator))
    yield "api.score", time_call(lambda: api.score(tas))
    yield "api.save, api.load", time_call(lambda: (api.save(emulator, fitted), api.load(fitted)))


def benchmark_fluxes(_, large):
    fields = sample_weather(3_000_000 if large else 100, dtype=np.float32)
    wind, temperature, latitude = fields["wind_speed"], fields["air_temperature"], fields["latitude"]
    shared = {name: fields[name] for name in ("specific_humidity", "shortwave_down", "longwave_down")}
    ice = {"air_temperature": temperature, "ice_temperature": temperature - 45, "albedo": 0.7}
    solar_geometry = {"latitude": latitude, "longitude": wind, "year_fraction": 0.3, "hour": 6}
    calls = {
        "open_water": fields,
        "sea_ice": {"eastward_wind": wind, "northward_wind": wind, **ice, **shared},
        "evaporation": {"latent": -wind, "sea_temperature": fields["sea_temperature"]},
        "saturation_humidity": {"temperature": temperature, "pressure": fields["pressure"]},
        "rain_and_snow": {"precipitation": wind * 1e-6, "air_temperature": temperature},
        "coastal_rule": {"heat": wind, "ice_fraction": abs(latitude) / 90, "coastal": latitude > 0},
        "cos_zenith": solar_geometry,
        "mean_cos_zenith": solar_geometry | {"hours": 6},
    }
    for name in fluxes.__all__:
        yield name, time_call(partial(getattr(fluxes, name), **calls[name]))


def benchmark_remapping(directory, large):
    path = save_dataset(
        Tripolar(**({"columns": 720, "rows": 520} if large else {})).build_domain_dataset(),
        directory / "domain.nc",
    )
    ocean, cache = read_grid(path), directory / "weights"
    atmosphere = make_gaussian_grid(256 if large else 24, lambda lon, lat: ~is_sea(lon, lat))
    yield "read_grid", time_call(lambda: read_grid(path))
    yield (
        "Remapper.cached, new",
        time_call(lambda: Remapper.cached(ocean, atmosphere, cache), output_directory=cache),
    )
    yield "Remapper.cached, again", time_call(lambda: Remapper.cached(ocean, atmosphere, cache))
    remapper, ones = Remapper.cached(ocean, atmosphere, cache), np.ones(ocean.wet.sum())
    surface = {"sea_temperature": 280 * ones, "ice_temperature": 260 * ones, "ice_fraction": ones / 2}
    yield "to_ocean", time_call(lambda: remapper.to_ocean({"precipitation": np.ones(atmosphere.shape)}))
    yield "to_atmosphere", time_call(lambda: remapper.to_atmosphere(surface))


GROUPS = {
    benchmark_commands: "a stub atmosphere: a day; two members for two monthly legs",
    benchmark_report: "11 years of 18 x 18 cells; 30 years of 120 x 120",
    benchmark_emulators: "60 years of 9 x 12 cells; 1000 years of 64 x 128",
    benchmark_fluxes: "100 points; 3 million",
    benchmark_remapping: "72 x 48 cells; 720 x 520",
}


def format_duration(value):
    return f"{value:.1f} s" if value >= 0.995 else f"{float(f'{value * 1e3:.2g}'):g} ms"


def print_table(*group_names):
    print("| Command or function | Small | Large |\n|---|---|---|")
    for group, sizes in GROUPS.items():
        if group_names and group.__name__ not in group_names:
            continue
        print(f"| *{sizes}* | | |")
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            rows = zip(group(Path(small), False), group(Path(large), True), strict=True)
            for (name, small_seconds), (_, large_seconds) in rows:
                print(
                    f"| `{name}` | {format_duration(small_seconds)} | {format_duration(large_seconds)} |",
                    flush=True,
                )
    print("| *starting Python, and importing* | | |")
    for name, code in IMPORTS.items():
        duration = time_call(partial(subprocess.run, [sys.executable, "-c", code], check=True))
        print(f"| {name} | {format_duration(duration)} | |", flush=True)


if __name__ == "__main__":
    print_table(*sys.argv[1:])
