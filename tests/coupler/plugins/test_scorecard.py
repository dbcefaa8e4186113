"""The shipped climatologies, scores against them, and CLIVAR's ENSO metrics."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import RegularGridInterpolator

from coupler.plugins.report import analyses, enso_metrics
from coupler.plugins.report.comparison import Comparison, Ensemble
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.member_statistics import compute_statistics, make_resampler
from coupler.plugins.report.observations.climatology import (
    OBSERVED_FIELDS,
    compute_bias_map,
    load_climatology,
)
from coupler.plugins.report.scorecard import compute_scorecard
from coupler.plugins.sources import open_sources
from seamline.errors import SetupError
from tests.shared_data import get_shared_file

OI_SST = "climate/oisst_tropical_pacific_monthly.nc"


def compute_scores(data):
    """Return the scores of one source, and the labels of those that it does not support."""
    (source,) = open_sources([data])
    with ThreadPoolExecutor(1) as executor:
        members = compute_statistics([make_resampler(member) for member in source.members], executor, 1)
    comparison = Comparison([ensemble := Ensemble(source, members, 0, False, [], {})])
    scores = compute_scorecard(comparison).scores[ensemble]
    return scores, [label for labels in comparison.not_computed.values() for label in labels]


def make_months(count):
    return xr.date_range("2001-01-01", periods=count, freq="MS") + np.timedelta64(14, "D")


def repeat_climatology(name, month_count):
    field = load_climatology(name)
    field = field if "month" in field.dims else field.expand_dims(month=12)
    field = field.isel(month=np.arange(month_count) % 12).rename(month="time")
    return field.assign_coords(time=make_months(month_count))


def test_observed_sst_has_the_known_enso_metrics_and_a_small_bias():
    """The metrics are those of an independent implementation. CLIVAR's duration is 12 or 13 in every data set."""
    scores, _ = compute_scores(get_shared_file(OI_SST))
    metrics = [
        scores[f"enso_{name}"]["value"] for name in ("amplitude", "seasonality", "skewness", "duration")
    ]
    assert metrics == [
        pytest.approx(0.964, abs=1e-3),
        pytest.approx(1.96, abs=5e-3),
        pytest.approx(0.27, abs=5e-3),
        13,
    ]
    assert abs(scores["tos"]["bias"]) < scores["tos"]["rmse"] < 0.25  # OI SST against ERSST


def test_era5_on_one_day_of_july_is_close_to_the_july_climatologies():
    scores, skipped = compute_scores(get_shared_file("fluxes/era5_20190715_6hourly_1deg.nc"))
    assert abs(scores["tos"]["bias"]) < 0.4 and scores["tos"]["rmse"] < 1.2
    assert abs(scores["tas"]["bias"]) < 0.5 and scores["tas"]["rmse"] < 2
    assert "score of siconc" in skipped  # its climatology is an annual mean


def test_the_climatologies_have_the_known_global_means_and_signs():
    means = {}
    for name in OBSERVED_FIELDS:
        field = load_climatology(name)
        means[name] = field.weighted(np.cos(np.radians(field.lat))).mean().item()
    assert means["pr"] == pytest.approx(2.68, abs=0.02)  # GPCP's published mean
    assert means["sos"] == pytest.approx(34.7, abs=0.1)
    assert means["rsntds"] > 100 > 0 > means["hfsso"] > means["rlntds"] > means["hflso"]
    terms = sum(load_climatology(name) for name in ("rsntds", "rlntds", "hflso", "hfsso"))
    assert abs(terms - load_climatology("hfds")).mean() < 0.5


@pytest.mark.parametrize(("name", "month_count"), [("tos", 2), ("tos", 15), ("hflso", 7), ("sos", 12)])
def test_a_planted_offset_is_the_bias_in_any_season(name, month_count):
    field = repeat_climatology(name, month_count)
    score = compute_scores((field + 1.5).assign_attrs(field.attrs).to_dataset())[0][name]
    assert (score["bias"], score["rmse"], score["value"] - score["observed"]) == pytest.approx(
        [1.5] * 3, abs=1e-4
    )


def test_the_climatology_is_interpolated_bilinearly_and_periodically():
    rain, rng = load_climatology("pr").sel(month=1), np.random.default_rng(0)
    lon, lat = rng.uniform(-180, 180, (20, 50)), rng.uniform(-88, 88, (20, 50))
    periodic = xr.concat([rain.assign_coords(lon=rain.lon - 360), rain], "lon")
    expected = RegularGridInterpolator((periodic.lat, periodic.lon), periodic.values)((lat, lon))
    coordinates = {"lon": (("y", "x"), lon), "lat": (("y", "x"), lat)}
    field = xr.DataArray(expected, coordinates, ("y", "x"), attrs={"units": "mm day-1"})
    assert abs(compute_bias_map(field, "pr", np.eye(12)[0])).values.max() < 1e-9
    with pytest.raises(SetupError, match="units='kg m-2 s-1'"):
        compute_bias_map(field.assign_attrs(units="kg m-2 s-1"), "pr", np.ones(12))


def test_planted_feedbacks_are_recovered_despite_trends_and_seasonal_cycles():
    time = xr.DataArray(np.arange(60), {"time": make_months(60)})
    index = time.copy(data=np.random.default_rng(0).standard_normal(60))
    grid = xr.Dataset(coords={"lat": np.arange(-7.5, 8, 5), "lon": np.arange(145, 290, 10)})
    fields = {"tos": (1, "degC"), "tauuo": (0.012, "N m-2"), "zos": (0.06, "m"), "hfds": (-14, "W m-2")}
    data = {
        name: (slope * (index + number * (0.05 * time + np.sin(time * np.pi / 6))) + 0 * grid.lat * grid.lon)
        .assign_attrs(units=units)
        .transpose("time", "lat", "lon")
        for number, (name, (slope, units)) in enumerate(fields.items(), 1)
    }
    data["tos"] = (data["tos"] + 25).assign_attrs(units="degC")
    scores, skipped = compute_scores(xr.Dataset(data))
    slopes = [
        scores[f"enso_{name}_feedback"]["value"]
        for name in ("stress", "sea_level", "thermocline", "heat_flux")
    ]
    assert slopes == pytest.approx([0.012, 0.06 / 0.012, 1 / 0.06, -14], rel=1e-4)
    assert "Niño 3.4 duration" in skipped


def test_metrics_pool_members_and_refuse_gaps():
    index = analyses.nino34(xr.load_dataset(get_shared_file(OI_SST)).sst)
    assert enso_metrics.compute_skewness(xr.concat([index, -index], "member")).value == pytest.approx(
        0, abs=1e-9
    )
    with pytest.raises(InsufficientDataError, match="without a gap"):
        enso_metrics.compute_duration(index.drop_isel(time=100))
