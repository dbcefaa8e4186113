"""The climate and the other figures in `status`, its JSON and the Prometheus file."""

import json
import re
import shutil
import tarfile
from importlib.metadata import version

import pytest
import xarray as xr
from prometheus_client.parser import text_string_to_metric_families

from coupler.rundir.directory import RunDirectory
from coupler.rundir.status import CLIMATE_VARIABLES, mask_inapplicable_figures, read_status
from coupler.supervisor import resource_usage
from tests.helpers.cli import ROOT, load_output, make_run, run_cli

RELATIVE_TOLERANCE = 1e-6  # the output files are float32


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    """Three days, of which the last day and a half is a second job."""
    run_directory = make_run(
        tmp_path_factory.mktemp("run"), length="3 days", output={"frequencies": ["window"]}
    )
    run_cli("run", run_directory, "--set", "length=36 hours")
    (run_directory / "stdout.txt").write_text(run_cli("run", run_directory, "--set", "length=3 days"))
    return run_directory


def compute_expected_climate(run_directory):
    ocean, atmosphere = (load_output(run_directory, f"{name}_window") for name in ("ocean", "atmosphere"))
    area = ocean.areacello.fillna(0).astype(float)
    volume = ocean.siconc / 100 * ocean.sithick * area / 1e9
    return xr.Dataset(
        {
            "tos": ocean.tos.weighted(area).mean(area.dims),
            "tas": atmosphere.tas.weighted(atmosphere.areacella.astype(float)).mean(
                atmosphere.areacella.dims
            ),
            "ice_volume_north": volume.where(ocean.lat >= 0).sum(area.dims),
            "ice_volume_south": volume.where(ocean.lat < 0).sum(area.dims),
        }
    )


def approximate_climate(dataset):
    return pytest.approx({name: dataset[name].item() for name in CLIMATE_VARIABLES}, rel=RELATIVE_TOLERANCE)


def test_the_climate_equals_the_last_output_record(resumed_run):
    (member,) = json.loads(run_cli("status", resumed_run, "--json"))["members"]
    assert member["climate"] == approximate_climate(compute_expected_climate(resumed_run).isel(time=-1))
    assert min(member["climate"].values()) > 10


def test_the_history_equals_daily_means_across_a_restart(resumed_run):
    history = read_status(RunDirectory(resumed_run)).members[0].climate_history
    assert [entry.pop("period") for entry in history] == ["2001-01-31", "2001-02-01", "2001-02-02"]
    daily = compute_expected_climate(resumed_run).coarsen(time=4).mean()
    assert history == [approximate_climate(daily.isel(time=index)) for index in range(3)]


def test_the_metrics_equal_the_status(resumed_run):
    climate = read_status(RunDirectory(resumed_run)).members[0].climate
    families = text_string_to_metric_families((resumed_run / "state/metrics.prom").read_text())
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    names = ("tos_celsius", "tas_kelvin", "ice_volume_north_km3", "ice_volume_south_km3")
    assert [samples[f"seamline_{name}"] for name in names] == list(climate.values())


def test_the_terminal_shows_units_and_only_watch_adds_the_history(resumed_run):
    climate = read_status(RunDirectory(resumed_run)).members[0].climate
    plain, watched = run_cli("status", resumed_run), run_cli("status", resumed_run, "--watch")
    assert re.search(rf"global SST \(°C\) +{climate['tos']:.2f}", plain)
    assert re.search(rf"ice volume, south \(km³\) +{climate['ice_volume_south']:,.0f}", plain)
    assert not re.search("daily means|ocean waits|GPU|time left", plain)
    assert re.search(r"m00, daily means +2001-01-31 +2001-02-02", watched)
    assert len(re.findall(r"[▁-█]{3}", watched)) == 4


def test_the_slab_ocean_on_a_cpu_has_no_waiting_or_gpu_figure(resumed_run):
    (member,) = json.loads((resumed_run / "state/status.json").read_text())["members"]
    assert member["ocean_waiting_share"] is member["gpu_hours_per_simulated_year"] is None
    assert member["waiting_for_atmosphere_share"] > 0
    assert not re.search("ocean_waiting|gpu_hours", (resumed_run / "state/metrics.prom").read_text())


def test_an_ocean_with_dedicated_cores_and_a_gpu_keep_their_figures(monkeypatch):
    usage = resource_usage.ResourceUsage({})
    with monkeypatch.context() as patch:
        patch.setattr(resource_usage.time, "monotonic", iter([1.0, 101.0]).__next__)
        usage.record_progress(2, 1, 0, {})
        usage.record_progress(2, 1, 86400, {"wall": 100, "ocean_waiting": 2})
    member = mask_inapplicable_figures(usage.compute_figures(0))
    assert member["ocean_waiting_share"] == 0.02
    assert member["gpu_hours_per_simulated_year"] == pytest.approx(365.25 * 100 / 3600)


def test_after_a_crash_the_climate_is_that_of_the_last_restart(resumed_run, tmp_path):
    run = RunDirectory(shutil.copytree(resumed_run, tmp_path / "run"))
    status = json.loads(run.status.read_text()) | {"state": "running"}
    status["members"][0] |= {"state": "running", "committed": "2001-02-01T1200"}
    run.status.write_text(json.dumps(status))
    (member,) = read_status(run).to_json()["members"]
    assert (member["state"], member["date"]) == ("failed", "2001-02-01T1200")
    assert member["climate"] == approximate_climate(compute_expected_climate(resumed_run).isel(time=5))


def test_a_redirected_run_prints_progress_lines(resumed_run):
    lines = re.findall(
        r"^\[\d\d:\d\d:\d\d\] m00 (.*)", (resumed_run / "stdout.txt").read_text(), re.MULTILINE
    )
    assert re.match(r"2001-02-01 50% .*; tos [\d.]+ degC, tas [\d.]+ K", lines[0])
    assert re.match(r"2001-02-03 100% .* finished", lines[-1])


def test_a_status_file_of_version_0_1_0_reads_with_the_current_keys(tmp_path):
    with tarfile.open(ROOT / "tests/stored/0.1.0.tar.xz") as archive:
        archive.extractall(
            tmp_path, map(archive.getmember, ("run/run.yaml", "run/state/status.json")), filter="data"
        )
    run = RunDirectory(tmp_path / "run")
    assert json.loads(run.status.read_text())["members"][0]["ocean_waiting_share"] > 0.5
    (member,) = read_status(run).to_json()["members"]
    assert member["climate"] == dict.fromkeys(CLIMATE_VARIABLES)
    assert member["ocean_waiting_share"] is None
    printed = run_cli("status", run.root, "--watch")
    assert "simulated years per day" in printed and not re.search("SST|ocean waits", printed)


def test_version_option_imports_no_numerical_library():
    printed = run_cli("--version", environment={"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"seamline {version('seamline')}" in printed.splitlines()
    assert not re.search(r"\| +(numpy|pydantic)$", printed, re.MULTILINE)
