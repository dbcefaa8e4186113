"""The slab ocean's response to restoring and flux adjustment, below an atmosphere that damps SST linearly."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from coupler.config.members import MemberSpec
from coupler.oceans.slab.driver import SlabDriver
from coupler.router.diagnostics.files import OutputFiles
from coupler.router.diagnostics.means import TimeAverager, build_ocean_stream
from coupler.rundir.legs import Leg
from coupler.transforms import Exchange
from seamline.errors import SetupError
from tests.coupler.perturbations.harness import GRID, LAT, build_chain, make_dataset, make_fields, make_window

HEAT_CAPACITY = 1025 * 3990 * 50  # J m-2 K-1
IS_TROPICAL = abs(LAT) < 20


def run_slab(directory, days, step, compute_flux, writes_output=False, **sections):
    """Return the tropical SST at each exchange. `compute_flux` gives the atmosphere's heat flux from the SST."""
    directory.mkdir(exist_ok=True)
    period = make_window("2001-01-01", "360_day", timedelta(days))
    leg = Leg(MemberSpec(0, period, 0), period, step, directory, None)
    ocean = SlabDriver(SlabDriver.Settings(heat_transport=False)).open_exchange(leg, GRID.wet)
    chain, zeros, averagers, history = build_chain(directory, "360_day", **sections), make_fields()[1], [], []
    if writes_output:
        (output := directory / "output" / "m00").mkdir(parents=True)
        files = OutputFiles(
            SimpleNamespace(output=output, run_start=period.start, period=period, previous=None), {}
        )
        stream = build_ocean_stream(GRID, chain.output_attributes, chain.get_output)
        averagers = [
            TimeAverager(replace(stream, variables=stream.variables[-1:]), "monthly", files, ends_run=True)
        ]
    for window in period.split(step):
        surface, fluxes = ocean.receive(window.start), {name: 0 * values for name, values in zeros.items()}
        fluxes["nonsolar_water"][IS_TROPICAL] = compute_flux(surface["sea_temperature"][IS_TROPICAL])
        exchange = chain.apply_to_fluxes(Exchange(window, window, {}, surface, fluxes, {}))
        ocean.send(exchange.fluxes, window.start)
        history.append(surface["sea_temperature"][IS_TROPICAL].astype(float))
        for averager in averagers:
            averager.record_exchange(exchange)
    for averager in averagers:
        averager.close()
    return np.array(history)


@pytest.mark.parametrize("coefficient", [40, 120])
def test_an_sst_anomaly_decays_at_the_rate_of_the_coefficient(tmp_path, coefficient):
    section = {
        "action": "restore",
        "value": "285 K",
        "coefficient": f"{coefficient} W m-2 K-1",
        "region": "tropics",
    }
    anomaly = run_slab(tmp_path, 30, timedelta(hours=6), lambda sst: 0, p=section) - 285
    rates = np.log(anomaly[0] / anomaly[-1]) / ((len(anomaly) - 1) * 21600)
    np.testing.assert_allclose(rates, coefficient / HEAT_CAPACITY, rtol=0.01)


def test_flux_adjustment_removes_a_planted_bias_and_leaves_the_variability(tmp_path):
    def run_years(name, seed, **sections):
        random = np.random.default_rng(seed)

        def compute_flux(sst):
            return 40 * (300 - sst) + random.normal(0, 40, sst.shape)

        sst = run_slab(tmp_path / name, 4 * 360, timedelta(5), compute_flux, name == "restored", **sections)
        return sst.reshape(4, 72, -1)[1:]

    def compute_bias(sst):
        return np.sqrt(np.mean((sst - truth).mean(axis=0) ** 2))

    def compute_variability(sst):
        return np.sqrt(sst.var(axis=0).mean())

    pattern = make_dataset(
        lambda lon, lat, month: 80 * np.sin(np.radians(lon)) + 60 * np.cos(month * np.pi / 6),
        "q",
        "W m-2",
        12,
    )
    pattern.to_netcdf(tmp_path / "error.nc")
    tropics = {"field": "heat", "region": "tropics"}
    error = tropics | {"action": "add", "file": "../error.nc", "climatology": True}
    restoring = tropics | {"action": "restore", "value": "300 K", "coefficient": "400 W m-2 K-1"}
    truth, biased = run_years("truth", 0), run_years("biased", 0, error=error)
    restored = run_years("restored", 1, error=error, nudging=restoring)
    adjustment = {"action": "add", "field": "heat", "file": "../restored", "years": [2002, 2004]}
    adjusted = run_years("adjusted", 0, error=error, adjustment=adjustment)
    assert compute_bias(biased) > 1.5 and compute_bias(adjusted) < 0.2 * compute_bias(biased)
    assert compute_variability(adjusted) == pytest.approx(compute_variability(truth), rel=0.01)
    assert compute_variability(restored) < 0.5 * compute_variability(truth)
    with pytest.raises(SetupError, match=r"years=\[2002, 2005\] exceeds"):
        build_chain(tmp_path / "adjusted", p=adjustment | {"years": [2002, 2005]})
