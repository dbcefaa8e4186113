"""The report end to end: synthetic data, real files, a coupled run, the output directory, dask and a browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import xarray as xr

from coupler.plugins.report import analyses, series
from coupler.plugins.report.build import build_report
from coupler.plugins.report.member_statistics import compute_statistics, make_resampler
from coupler.plugins.sources import Variable, open_sources
from coupler.rundir.directory import RunDirectory
from coupler.rundir.output import open_output
from seamline.errors import SetupError
from seamline.grid import to_unit_vectors
from tests.coupler.plugins import synthetic_data as truth
from tests.coupler.plugins.synthetic_data import make_synthetic_dataset, save_dataset
from tests.helpers.cli import load_output, make_run, run_cli
from tests.shared_data import get_shared_file

pytestmark = pytest.mark.xdist_group("report")  # so that the synthetic report is built once
NAME = "<script>document.title='$x^$'"


def compute_members(path, worker_count=1):
    with ThreadPoolExecutor(1) as executor:
        return compute_statistics(
            list(map(make_resampler, open_sources([path])[0].members)), executor, worker_count
        )


def load_figure_data(out, name):
    return xr.load_dataset(out / f"{name}.nc")


def summarize(paths, out, reference=()):
    assert build_report(paths, out, reference) == out / "index.html"
    return json.loads((out / "summary.json").read_text())


def get_requirement(summary, analysis):
    return next(row["needs"] for row in summary["not_computed"] if analysis in row["analyses"])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Two members, and a reference that is 1 K colder and has half the rows."""
    directory = tmp_path_factory.mktemp("synthetic")
    for seed in (0, 1):
        save_dataset(make_synthetic_dataset(seed=seed), directory / NAME / f"member{seed}.nc")
    sst = make_synthetic_dataset().tos
    save_dataset(
        (sst - 1).coarsen(lat=2).mean().assign_attrs(units="degC").to_dataset(), directory / "cold.nc"
    )
    build_report([directory / NAME], directory / "out", [directory / "cold.nc"])
    return directory


@pytest.fixture(scope="module")
def summary(directory):
    return json.loads((directory / "out/summary.json").read_text())


@pytest.fixture
def small_file(tmp_path):
    return save_dataset(make_synthetic_dataset(1, 30)[["prw", "time_bnds"]], tmp_path / "small.nc")


def test_synthetic_trends_are_recovered(directory, summary):
    assert summary["zos"]["trend_per_decade"] == pytest.approx(10 * truth.RISE, rel=0.01)
    assert summary["so"]["trend_per_decade"] == pytest.approx(10 * truth.FRESHENING, rel=0.01)
    drift = load_figure_data(directory / "out", "drift_maps").tos
    assert drift.where(abs(drift.lat_0) > 20).mean() == pytest.approx(10 * truth.WARMING, rel=0.01)
    zonal = load_figure_data(directory / "out", "zonal_drift").thetao
    np.testing.assert_allclose(zonal.mean("lat_0"), [0, 0, 0, *[10 * truth.DEEP_COOLING] * 2], atol=1e-5)
    bands, ocean = (
        load_figure_data(directory / "out", "depth_bands"),
        drift.area_0.where(drift.notnull()).sum(),
    )
    np.testing.assert_allclose(bands.thetao_500_1000[:, -1], 23 * truth.DEEP_COOLING, rtol=1e-3)
    heat_change = 23 * truth.DEEP_COOLING * 2500 * ocean.item() * 4.096e6 / 1e21
    np.testing.assert_allclose(bands.heat_content[:, -1], heat_change, rtol=1e-3)
    np.testing.assert_allclose(load_figure_data(directory / "out", "changes").rlntds[:, -1], 2.3, atol=0.06)


def test_the_synthetic_period_and_feedbacks_are_recovered(directory, summary):
    nino = summary["nino34"]
    assert (nino["std"], nino["units"]) == (
        pytest.approx(np.hypot(truth.AMPLITUDE / 2**0.5, 0.3), rel=0.03),
        "K",
    )
    assert abs(nino["peak_period"] - truth.PERIOD) < nino["peak_period_margin"] < 1
    assert nino["chance"] < 0.01
    slopes = {
        "bjerknes": truth.BJERKNES,
        "shortwave": truth.SHORTWAVE,
        "heat_flux": truth.LATENT + truth.SENSIBLE,
    }
    maps = load_figure_data(directory / "out", "feedbacks").assign(
        load_figure_data(directory / "out", "nino34_regressions").data_vars
    )
    box = (abs(maps.lat_0) < 5) & (abs(maps.lon_0 - 215) < 25)
    for name, slope in slopes.items():
        assert summary[f"{name}_feedback"]["slope"] == pytest.approx(slope, rel=0.02)
    for name, slope in (slopes | {"pr": truth.RAIN, "psl": truth.PRESSURE}).items():
        assert maps[name].where(box).mean() == pytest.approx(slope, rel=0.02)
    assert "Surface pressure replaces sea-level pressure" in (directory / "out/index.html").read_text()


def test_ice_members_and_the_reference(directory, summary):
    cells = load_figure_data(directory / "out", "ice_sensible_heat").cells_north
    np.testing.assert_allclose(cells, truth.ICE_TRANSFER * cells[cells.dims[0]], atol=1e-3)
    cycle = load_figure_data(directory / "out", "ice_cycle")
    assert (cycle.volume_north.idxmax(), cycle.volume_south.idxmax()) == (3, 9)
    assert summary["tos"]["bias"] == pytest.approx(1, abs=0.05)
    assert len(summary["tos"]["mean_by_member"]) == 2
    # Two means of 288 months of noise, with a standard deviation of 20.
    spread = load_figure_data(directory / "out", "mean_fluxes").hfds_spread
    assert np.sqrt((spread**2).mean()) == pytest.approx(20 / 288**0.5, rel=0.1)


def test_every_figure_has_data_with_units_and_source_names_are_escaped(directory, summary):
    page = (directory / "out/index.html").read_text()
    linked = re.findall(r'href="\./(\w+)\.nc"', page)
    assert len(linked) == page.count("<img") == 22
    for name in linked:
        assert all((directory / f"out/{name}.{suffix}").stat().st_size > 5000 for suffix in ("pdf", "png"))
        assert all(
            variable.attrs["units"]
            for variable in load_figure_data(directory / "out", name).variables.values()
        )
    assert "<script" not in page and "http" not in re.sub(r'base64,[^"]*|http-equiv', "", page)
    assert summary["name"] == NAME
    unmet = [row["needs"] for row in summary["not_computed"]]
    assert [need for need in unmet if not re.search("[uv]mo or [uv]o", need)] == ["a run directory"]


@pytest.mark.heavy
def test_the_page_opens_in_chromium(directory, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    probe = tmp_path / "probe.html"
    probe.write_text(
        f'<iframe src="{(directory / "out/index.html").as_uri()}" onload="const page = this.contentDocument;'
        "document.body.textContent = JSON.stringify([page.querySelector('h1').innerText, page.scripts.length,"
        '[...page.images].map(image => image.naturalWidth)])"></iframe>'
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    heading, scripts, widths = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert (heading, scripts) == (f"Seamline report: &lt;{NAME[1:].replace('>', '&gt;')}", 0)
    assert len(widths) == 22 and min(widths) > 400


def test_the_pass_reads_each_record_once_and_agrees_with_the_analysis_functions(tmp_path, monkeypatch):
    path, reads, read = save_dataset(make_synthetic_dataset(4), tmp_path / "a.nc"), Counter(), Variable.read

    def count_reads(self, record, files):
        reads[self.quantity.name, record] += 1
        return read(self, record, files)

    monkeypatch.setattr(Variable, "read", count_reads)
    (statistics,) = compute_members(path, worker_count=3)
    assert set(reads.values()) == {1}
    member = open_sources([path])[0].members[0]
    sst, wind = member["tos"].array(), member["uas"].array()
    np.testing.assert_allclose(statistics.get_series("tos"), analyses.area_mean(sst))
    np.testing.assert_allclose(statistics.get_map("tos"), analyses.time_mean(sst), atol=1e-5)
    np.testing.assert_allclose(statistics.get_map("tos", "drift"), analyses.drift(sst), atol=1e-6)
    np.testing.assert_allclose(
        statistics.get_map("uas", "on_nino34"), analyses.regression(wind, analyses.nino34(sst)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("flux", "term", "sign"), [("hflso", "hfls", -1), ("rsntds", "rss", 1), ("rlntds", "rls", 1)]
)
def test_missing_ocean_fluxes_are_derived_from_the_atmosphere(tmp_path, flux, term, sign):
    data = make_synthetic_dataset(1)
    values = (sign * data[flux]).fillna(20).assign_attrs(units="W m-2")
    (native,) = compute_members(save_dataset(data[["tos", flux]], tmp_path / "native.nc"))
    (derived,) = compute_members(
        save_dataset(data[["tos"]].assign({term: values}), tmp_path / "atmosphere.nc")
    )
    np.testing.assert_allclose(derived.get_series(flux), native.get_series(flux))
    assert f"atmosphere's fluxes over the sea: {flux}" in next(derived.iter_notes())


def test_gaps_and_missing_cells_are_noted(tmp_path):
    data = make_synthetic_dataset(4, 30)[["tos"]].drop_isel(time=[14, 15])
    data.tos[20, :4] = np.nan
    notes = " ".join(compute_members(save_dataset(data, tmp_path / "gaps.nc"))[0].iter_notes())
    assert "tos is missing over up to" in notes and "gaps: 2 months" in notes


def test_kelvin_labelled_as_celsius_is_refused(tmp_path):
    data = make_synthetic_dataset(1, 30)[["tos"]]
    data.tos.values += 273.15
    with pytest.raises(SetupError, match=r"'tos' in .*wrong\.nc at .* has a mean of 28"):
        build_report([save_dataset(data, tmp_path / "wrong.nc")], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_on_observed_sst(tmp_path):
    printed = run_cli("report", get_shared_file("climate/oisst_tropical_pacific_monthly.nc"), "-o", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert str(tmp_path / "index.html") in printed
    assert summary["nino34"]["std"] == pytest.approx(0.97, abs=0.01)
    assert summary["nino34"]["above_band"] and summary["tos"]["regional"]
    assert get_requirement(summary, "ocean heat content") == "a 3-D ocean (thetao)"
    assert "covers the region" in get_requirement(summary, "seasonal cycle of tos")


def test_native_nemo_output_on_three_grids(tmp_path):
    grids = get_shared_file("grids")
    summary = summarize([grids / "gyre_5.0", grids / "eorca1"], tmp_path, [grids / "orca1"])
    january, annual = summary["others"]
    with xr.open_dataset(grids / "gyre_5.0/GYRE_1y_00010101_00011230_grid_T.nc", decode_times=False) as file:
        temperature, thickness = file.toce.to_numpy(), file.e3t.to_numpy()
    wet = np.nan_to_num(temperature) != 0
    assert summary["thetao"]["mean"] == pytest.approx(np.average(temperature[wet], weights=thickness[wet]))
    # GYRE's bias, against the nearest ORCA1 cells by brute force. The report samples on the finer grid instead.
    gyre, orca = (
        open_sources([grids / name])[0].members[0]["tos"].array()[0].stack(cell=("y", "x")).dropna("cell")
        for name in ("gyre_5.0", "orca1")
    )
    points, centres = (to_unit_vectors(sst.lon.to_numpy(), sst.lat.to_numpy()) for sst in (gyre, orca))
    difference = gyre.to_numpy() - orca.to_numpy()[[(centres @ point).argmax() for point in points]]
    assert summary["tos"]["bias"] == pytest.approx(np.average(difference, weights=gyre.area), abs=0.2)
    # One month cannot be compared with an annual mean.
    assert "bias" not in january["tos"]
    assert get_requirement(summary, "bias of tos") == "calendar months in common with the reference"
    assert 8 < annual["ice_extent_north"]["mean"] < 20
    assert "trend_per_decade" not in summary["tos"]
    assert get_requirement(summary, "all time series") == "more than one month or record"
    assert get_requirement(summary, "drift map of tos") == "3 complete calendar years"


def test_output_of_each_coupling_period_gives_monthly_means_with_budget_alarms_and_cost(tmp_path):
    run = make_run(
        tmp_path / "run", length="3 days", leg_length="2 days", output={"frequencies": ["monthly", "window"]}
    )
    run_cli("run", run)
    (monthly,), ocean = compute_members(run), load_output(run, "ocean_window")
    for path in (run / "output/m00").glob("*_monthly_*"):
        path.unlink()
    (windows,) = compute_members(run)
    for key in (("tos", "global"), ("pr", "global"), ("hfds", "ice_free"), ("sivol", "northern")):
        xr.testing.assert_allclose(windows.get_series(*key), monthly.get_series(*key), rtol=1e-5)
    assert list(windows.get_series("tos").days) == [1, 2]
    for component, name in (("ocean", "tos"), ("atmosphere", "uas")):
        means = analyses.area_mean(open_output(RunDirectory(run), component)[name])
        assert means.dims == ("member", "time")
        assert series.mean(means).value == pytest.approx(
            series.mean(monthly.get_series(name)).value, rel=1e-5
        )

    status = json.loads((run / "state/status.json").read_text())
    alarm = {"name": "<b>drift", "date": "2001-02-01", "message": "SST fell."}
    status["members"][0] |= {
        "alarms": [alarm],
        "waiting_for_atmosphere_share": 0.25,
        "gpu_hours_per_simulated_year": None,
    }
    (run / "state/status.json").write_text(json.dumps(status))
    summary, page = summarize([run], run / "report"), (run / "report/index.html")
    sent = ocean.hfds.weighted(ocean.areacello.fillna(0)).mean().item()
    assert summary["hfds"]["mean"] == pytest.approx(sent, abs=1e-3)
    assert summary["budget"]["heat_sent"]["mean"] == pytest.approx(sent, abs=1e-3)
    water_sent, runoff = (summary["budget"][name]["mean"] for name in ("water_sent", "water_runoff"))
    assert water_sent - runoff == pytest.approx(summary["wfo"]["mean"], abs=1e-4)
    assert summary["alarms"] == [{"member": "m00", **alarm}]
    assert all(text in page.read_text() for text in ("&lt;b&gt;drift", "25.0 %"))
    assert not any(text in page.read_text() for text in ("GPU-hours", "Ocean waiting"))
    assert matplotlib.image.imread(run / "report/overview.png").std() > 0.1


def test_only_unmodified_files_of_an_earlier_report_are_replaced(small_file, tmp_path):
    out = tmp_path / "out"
    build_report([save_dataset(make_synthetic_dataset(1, 30)[["zos"]], tmp_path / "zos.nc")], out)
    (out / "notes.txt").write_text("user data")
    build_report([small_file], out)
    figure_files = {
        f"{name}.{suffix}"
        for name in ("mean_state", "global_series", "spin_up")
        for suffix in ("nc", "pdf", "png")
    }
    assert {path.name for path in out.iterdir()} == {"index.html", "summary.json", "notes.txt", *figure_files}
    for name in ("spin_up.nc", "index.html", "summary.json"):
        (out / name).write_text("user data")
        before = {path: path.read_bytes() for path in out.iterdir()}
        with pytest.raises(SetupError, match="already exists"):
            build_report([small_file], out)
        assert {path: path.read_bytes() for path in out.iterdir()} == before
    with pytest.raises(SetupError, match="Cannot write"):
        build_report([small_file], out / "notes.txt")


def test_a_dask_cluster_gives_the_same_numbers(tmp_path):
    distributed = pytest.importorskip("distributed")
    path = save_dataset(make_synthetic_dataset(4, 30)[["zos", "time_bnds"]], tmp_path / "zos.nc")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options, local_directory=tmp_path) as cluster:
        run_cli("report", path, "-o", tmp_path / "out", "--scheduler", cluster.scheduler_address)
        assert any("accumulate_years" in name for name in cluster.scheduler.task_prefixes)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    expected = summarize([path], tmp_path / "local")["zos"]
    assert summary["zos"].pop("change") == pytest.approx(expected.pop("change"))
    assert summary["zos"] == pytest.approx(expected)


def test_only_the_scheduler_option_requires_dask(small_file, tmp_path, monkeypatch):
    packages = tmp_path / "packages"
    packages.mkdir()
    for package in Path(np.__file__).parents[1].iterdir():
        if not package.name.startswith(("dask", "distributed")):
            (packages / package.name).symlink_to(package)
    code = f"import site; site.addsitedir({str(packages)!r}); from coupler.cli import main; main()"
    subprocess.run(
        [sys.executable, "-S", "-c", code, "report", small_file, "-o", tmp_path / "out"], check=True
    )
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SetupError, match=r"pip install '\.\[report\]'"):
        build_report([small_file], tmp_path / "out", scheduler="unused")


def test_the_command_imports_nothing_heavy():
    code = "import sys, coupler.plugins.report.command; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
