"""The report's conclusions: common periods, nonlinear changes and precision."""

import json

import numpy as np
import pytest
import scipy.signal
import xarray as xr

from coupler.plugins.report import analyses, build, series
from coupler.plugins.report.alignment import match_periods
from coupler.plugins.report.change import summarize_change
from coupler.plugins.report.date_range import DateRange
from coupler.plugins.report.errors import InsufficientDataError
from coupler.plugins.report.findings import describe_sources
from coupler.plugins.report.formatting import format_bias, format_estimate, format_number
from coupler.plugins.report.resample import Period, RecordWeights
from coupler.plugins.report.selection import compare_sources
from coupler.plugins.report.summary import summarize
from tests.coupler.plugins.synthetic_data import save_dataset
from tests.helpers.cli import make_run, run_cli

MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
CYCLE = 15 + 5 * np.cos(2 * np.pi * np.arange(12) / 12)


def make_sst(values, start="2001-01-01"):
    """Return monthly, horizontally uniform SST."""
    edges = xr.date_range(start, periods=len(values) + 1, freq="MS", calendar="noleap").to_numpy()
    coordinates = {
        "time": edges[:-1] + np.diff(edges) / 2,
        "lat": np.arange(-75.0, 90, 30),
        "lon": np.arange(15.0, 360, 30),
    }
    maps = np.broadcast_to(np.reshape(values, (-1, 1, 1)), (len(values), 6, 12))
    bounds = np.stack([edges[:-1], edges[1:]], axis=1)
    dataset = xr.Dataset(
        {"tos": (("time", "lat", "lon"), maps, {"units": "degC"}), "time_bnds": (("time", "bnds"), bounds)},
        coordinates,
    )
    dataset.time.attrs["bounds"], dataset.time.encoding = (
        "time_bnds",
        {"units": f"days since {start}", "dtype": "f8"},
    )
    return dataset


def summarize_sources(paths, reference=()):
    """Return the first source's summary and the findings, without rendering figures."""
    summaries = summarize(compare_sources(paths, reference, (), DateRange(), ""), {}, {})
    return summaries[0], " ".join(describe_sources(summaries))


def save_members(directory, *members):
    for index, member in enumerate(members):
        dataset = member.assign_attrs(source_id="model", variant_label=f"r{index}")
        save_dataset(dataset, directory / f"r{index}.nc")
    return directory


@pytest.mark.parametrize(
    ("month_counts", "used_members", "used_months", "sentence"),
    [
        (
            (3, 12),
            ["r1"],
            12,
            "2001-01 to 2001-12, the common period of r1. Left out: r0 (2001-01 to 2001-03).",
        ),
        ((12, 9), ["r0", "r1"], 9, "2001-01 to 2001-09, the common period of r0, r1."),
        ((12, 12), ["r0", "r1"], 12, ""),
    ],
)
def test_members_are_averaged_over_their_common_period(
    tmp_path, month_counts, used_members, used_months, sentence
):
    summary, findings = summarize_sources(
        [save_members(tmp_path, *(make_sst(CYCLE[:n]) for n in month_counts))]
    )
    expected = np.average(CYCLE[:used_months], weights=MONTH_DAYS[:used_months])
    assert summary["tos"]["mean"] == pytest.approx(expected)
    assert summary["tos"].get("mean_margin", 0) < 1e-5
    assert list(summary["members"]) == used_members
    assert sentence in findings and bool(sentence) == ("periods differ" in findings)


@pytest.mark.parametrize(
    ("month_count", "start", "period"),
    [
        (1, "2001-01-01", "2001-01"),
        (14, "2001-01-01", "2001-01 to 2002-02"),
        (1, "1851-01-01", "Jan of different years"),
        (18, "1851-01-01", "all months of different years"),
    ],
)
def test_the_bias_covers_the_same_months_of_both_sources(tmp_path, month_count, start, period):
    warming = np.arange(36) // 12 * (start == "2001-01-01")
    observed = np.tile(CYCLE, 3) + warming
    model = save_dataset(make_sst(observed[:month_count] + 0.5, start), tmp_path / "model.nc")
    summary, findings = summarize_sources(
        [model], [save_dataset(make_sst(observed), tmp_path / "observed.nc")]
    )
    assert (summary["tos"]["bias"], summary["tos"]["rms_difference"]) == pytest.approx((0.5, 0.5), abs=1e-5)
    assert f"Over {period}, its bias against the reference is +0.500 K" in findings
    assert "observed, the reference, 2001-01-01 to 2004-01-01" in findings


def make_coverage(periods):
    return {
        p: RecordWeights("noleap", 0, 0, {0: 86400 * int(MONTH_DAYS[np.array(p.months) % 12].sum())})
        for p in periods
    }


def test_matched_means_of_a_pure_seasonal_cycle_are_equal_for_any_periods_and_frequencies():
    rng, match_count = np.random.default_rng(0), 0
    for _ in range(300):
        coverages = []
        for length in rng.choice([1, 1, 3, 12], 2).tolist():
            first = 24000 + length * int(rng.integers(60 // length))
            starts = first + length * np.flatnonzero(rng.random(rng.integers(1, 30)) < 0.9)
            coverages.append(make_coverage(Period(start, length) for start in [first, *starts.tolist()]))
        if match := match_periods(*coverages):
            means = []
            for weights in match.weights:
                months = [np.array(period.months) % 12 for period in weights]
                values = [np.average(CYCLE[m], weights=MONTH_DAYS[m]) for m in months]
                means.append(np.average(values, weights=list(weights.values())))
            assert means[0] == pytest.approx(means[1], abs=1e-9)
            match_count += 1
    assert match_count > 200
    assert match_periods(make_coverage([Period(24000, 1)]), make_coverage([Period(24000, 12)])) is None


def test_estimates_from_python_cover_the_common_times_of_the_members():
    short, complete = (make_sst(CYCLE[:n]).tos.assign_coords(days=("time", MONTH_DAYS[:n])) for n in (3, 12))
    ensemble = xr.concat([short, complete], "member", coords="minimal", compat="no_conflicts", join="outer")
    estimate = series.mean(analyses.area_mean(ensemble))
    assert (estimate.value, estimate.margin) == pytest.approx(
        (np.average(CYCLE[:3], weights=MONTH_DAYS[:3]), 0)
    )


def test_ice_extent_requires_cell_areas():
    with pytest.raises(InsufficientDataError, match="coordinate `area`"):
        analyses.ice_extent(make_sst([50.0]).tos)


YEARS = np.arange(30)


@pytest.mark.parametrize(
    ("annual", "expected"),
    [
        (
            22.8 - 3.1 * np.exp(-YEARS / 3),
            "has warmed by 3.1 K, from 19.7 °C in 2001 to 22.8 °C in 2030. The change is not",
        ),
        (np.where(YEARS < 24, 20, 18.0), "has cooled by 2.0 K, from 20.0 °C in 2001 to 18.0 °C in 2030"),
        (
            20 + 2 * np.exp(-((YEARS - 15) ** 2) / 8),
            "from 20.0 °C in 2001 to 22.0 °C in 2016, and then to 20.0 °C",
        ),
        (np.array([19.7, 22.5, 22.8]), "goes from 19.7 °C in 2001 to 22.8 °C in 2003"),
        (20 + 0.02 * YEARS, "and rises (+0.198"),
        (20 + 0 * YEARS, "has no significant linear trend"),
    ],
    ids=["spin-up", "step", "excursion", "short", "linear", "stationary"],
)
def test_a_change_is_reported_whatever_its_shape(tmp_path, annual, expected):
    noise = 0.03 * np.random.default_rng(0).standard_normal(12 * len(annual))
    _, findings = summarize_sources([save_dataset(make_sst(annual.repeat(12) + noise), tmp_path / "sst.nc")])
    assert expected in findings


@pytest.mark.parametrize("year_count", [5, 10, 30, 100])
@pytest.mark.parametrize("autocorrelation", [0, 0.5])
def test_stationary_noise_is_rarely_reported_as_a_change(year_count, autocorrelation):
    innovations = np.random.default_rng(0).standard_normal((300, year_count + 20))
    noise = scipy.signal.lfilter([1], [1, -autocorrelation], innovations)[:, 20:]
    template = xr.DataArray(noise[0], {"year": np.arange(year_count)})
    rate = np.mean([summarize_change(template.copy(data=values))["is_nonlinear"] for values in noise])
    assert rate < 0.1


def test_an_oscillation_about_a_trend_is_not_reported_as_a_change():
    years = np.arange(12)
    for period in (2, 3, 4, 5):
        for phase in np.linspace(0, 2 * np.pi, 16):
            values = 0.01 * years + 0.05 * np.sin(2 * np.pi * years / period + phase)
            assert not summarize_change(xr.DataArray(values, {"year": years}))["is_nonlinear"]


def test_numbers_have_the_precision_of_their_uncertainty():
    assert format_estimate(27153.2, 1234.5) == "27200 ± 1200"
    assert format_estimate(18.64412, 0.0221) == "18.644 ± 0.022"
    assert format_estimate(-1e-9, 0.0999, "+") == "+0.00 ± 0.10"
    assert format_estimate(1e-17, 1e-16) == "0.00000 ± 0.00001"
    assert format_bias(163.2, 170.9) == ("+163", "171")
    assert format_bias(-3e-8, 1.414) == ("+0.00", "1.41")
    numbers = [format_number(value) for value in (12345.6, 99.96, 0.0123456, 3.14159e-14, 0, np.nan)]
    assert numbers == ["12300", "100", "0.0123", "3.1e-14", "0", "nan"]


def test_a_range_is_given_only_if_its_ends_differ(tmp_path):
    _, findings = summarize_sources([save_dataset(make_sst([18.41, 18.45]), tmp_path / "a.nc")])
    assert "averages 18.43 °C, ranging from 18.41 to 18.45." in findings
    _, findings = summarize_sources([save_dataset(make_sst([18.41, 18.4101]), tmp_path / "b.nc")])
    assert "averages 18.41 °C." in findings


def test_a_run_extended_with_another_output_frequency_is_covered_entirely(tmp_path):
    run = make_run(tmp_path / "run", start="2001-01-28", length="2 days")
    run_cli("run", run)
    run_cli("run", run, "--set", "length=5 days", "--set", "output.frequencies=[daily]")
    page = build.build_report([run], tmp_path / "report")
    summary = json.loads(page.with_name("summary.json").read_text())
    assert summary["members"] == {"m00": ["2001-01-28", "2001-02-02"]}
    assert not [note for note in summary["notes"] if "gap" in note]
    # The budget files cover every coupling period, whatever the output frequency.
    assert summary["hfds"]["mean"] == pytest.approx(summary["budget"]["heat_sent"]["mean"], abs=1e-3)
