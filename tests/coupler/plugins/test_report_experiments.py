"""Experiments in the report: a period, differences from a control, their significance, and the Gregory regression."""

import json

import numpy as np
import pytest
import scipy.signal
import scipy.stats
import xarray as xr

import seamline
from coupler.plugins.report import selection
from coupler.plugins.report.date_range import DateRange
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.gregory import fit_gregory
from coupler.plugins.report.response import compute_map_responses, compute_t_test, find_significant_cells
from coupler.plugins.report.sections import experiment, gregory, run
from coupler.plugins.report.variability import Variability, estimate_noise
from seamline.errors import SetupError
from tests.coupler.plugins import planted_ocean
from tests.coupler.plugins.synthetic_data import save_dataset
from tests.helpers.cli import ROOT, make_run, run_cli

LAT, LON = np.arange(-85.0, 90, 10), np.arange(5.0, 360, 10)
FORCING, FEEDBACK = 7.4, -1.1  # of quadrupled CO2, in W m-2 and W m-2 K-1


def draw_red_noise(seed, autocorrelation, year_count, *shape):
    """Return stationary AR(1) noise of unit variance, with years on the first axis."""
    white = np.random.default_rng(seed).standard_normal((year_count + 100, *shape))
    return scipy.signal.lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], white, axis=0)[100:]


def save_fields(path, first_year, months_per_record=12, **fields):
    """Save `fields` over (record,) or (record, lat, lon). Temperatures are in K, and the rest in W m-2."""
    count = len(next(iter(fields.values())))
    edges = xr.date_range(
        f"{first_year:04d}-01-01", periods=count + 1, freq=f"{months_per_record}MS", calendar="noleap"
    ).to_numpy()
    data = xr.Dataset(
        {
            name: (
                ("time", "lat", "lon"),
                (values.T + np.zeros((len(LON), len(LAT), 1))).T,
                {"units": "K" if name[0] == "t" else "W m-2"},
            )
            for name, values in fields.items()
        },
        {"time": edges[:-1] + np.diff(edges) / 2, "lat": LAT, "lon": LON},
    )
    data["time_bnds"] = ("time", "bnds"), np.stack([edges[:-1], edges[1:]], axis=1)
    data.time.attrs["bounds"], data.time.encoding = (
        "time_bnds",
        {"units": "days since 0001-01-01", "dtype": "f8"},
    )
    return save_dataset(data, path)


def compare(path, control=None, reference=None, start="", end=""):
    others = ([other] if other else [] for other in (reference, control))
    return selection.compare_sources([path], *others, DateRange.parse(start, end), "")


def summarize_response(comparison):
    return experiment.summarize(
        comparison, comparison.ensembles[0], experiment.compute_responses(comparison)
    )["control"]


def accumulate(values, years):
    variability = Variability()
    for year in years:
        variability.add(values[year], 365, 2000 + year, 365)
    return variability


@pytest.mark.parametrize(
    ("year_count", "autocorrelation", "lowest", "highest"),
    [
        (10, 0, 0.005, 0.05),
        (10, 0.5, 0.04, 0.08),
        (30, 0, 0.02, 0.05),
        (30, 0.5, 0.04, 0.065),
        (30, 0.7, 0.04, 0.075),
        (150, 0.9, 0.04, 0.07),
    ],
)
def test_the_false_positive_rate_on_red_noise_is_near_5_percent(year_count, autocorrelation, lowest, highest):
    drift = 0.2 * np.arange(year_count)[:, None]
    first, control = (drift + draw_red_noise(seed, autocorrelation, year_count, 8000) for seed in (0, 1))
    noise = estimate_noise([accumulate(control, range(year_count))])
    difference = first.mean(axis=0) - control.mean(axis=0)
    p_values = compute_t_test(difference, 2 * noise.compute_mean_variance(year_count), noise)[0]
    assert lowest < (p_values < 0.05).mean() < highest
    if autocorrelation:  # the data can tell this test from one that assumes independent years
        assert (scipy.stats.ttest_ind(first - drift, control - drift).pvalue < 0.05).mean() > 0.2


def test_merged_sums_with_a_gap_equal_those_of_scipy_detrended_values():
    values, years = 288 + draw_red_noise(0, 0.6, 40, 5), np.delete(np.arange(40), [11, 12])
    merged = Variability()
    for part in np.array_split(years, 5):
        merged.merge(accumulate(values, part))
    fits = [scipy.stats.linregress(years, column) for column in values[years].T]
    residuals = values[years] - np.transpose([fit.intercept + fit.slope * years for fit in fits])
    steps = np.diff(residuals, axis=0)[np.diff(years) == 1]
    np.testing.assert_allclose(
        merged.compute_residual_sums(), [(residuals**2).sum(0), (steps**2).sum(0)], rtol=1e-7
    )


def test_a_growing_local_response_is_significant_and_the_other_cells_are_not(tmp_path):
    is_forced = (LAT[:, None] > 30) & (LON > 180)
    response = -4 * (1 - np.exp(-np.arange(40) / 8))[:, None, None] * is_forced
    first, control = (288 + draw_red_noise(seed, 0.4, 40, len(LAT), len(LON)) for seed in (0, 1))
    paths = (
        save_fields(tmp_path / "a.nc", 2001, tas=first + response),
        save_fields(tmp_path / "b.nc", 2001, tas=control),
    )
    comparison = compare(*paths)
    (result,) = compute_map_responses(comparison, "tas").values()
    np.testing.assert_allclose(result.difference, (first + response - control).mean(axis=0), atol=1e-4)
    significant = find_significant_cells(result.p_values)
    assert significant[is_forced].mean() > 0.95 and significant[~is_forced].mean() < 0.03
    entry = summarize_response(comparison)["tas"]
    expected = np.average(response.mean(axis=(0, 2)), weights=np.cos(np.radians(LAT)))
    assert abs(entry["difference"] - expected) < entry["difference_margin"] < 0.1 and entry["p_value"] < 1e-3


@pytest.mark.parametrize(("first_year", "offset"), [(121, 0), (2001, -1880)])
def test_a_branch_is_compared_with_the_same_years_of_a_drifting_parent(
    tmp_path, monkeypatch, first_year, offset
):
    parent = 288 + 0.1 * np.arange(50) + 0.05 * draw_red_noise(0, 0, 50)
    monkeypatch.setattr(selection, "find_year_offset", lambda *sources: offset)
    paths = (
        save_fields(tmp_path / "a.nc", first_year, tas=parent[20:25] + 1),
        save_fields(tmp_path / "b.nc", 101, tas=parent),
    )
    comparison = compare(*paths)
    entry = summarize_response(comparison)["tas"]
    assert entry["difference"] == pytest.approx(1, abs=1e-4) and "0121-01 to 0125-12" in entry["period"]
    assert entry["difference_margin"] < 0.2  # from the parent's neighbouring years
    ((response,),) = (found.values() for found in experiment.compute_responses(comparison).values())
    np.testing.assert_allclose(response.members[0], np.ones(5), atol=1e-4)
    np.testing.assert_allclose(compute_map_responses(comparison, "tas").popitem()[1].difference, 1, atol=1e-4)


def test_a_short_experiment_in_other_years_is_compared_by_calendar_month_and_is_not_tested(tmp_path):
    cycle = 288 + np.arange(12.0)
    paths = (
        save_fields(tmp_path / "a.nc", 2001, 1, tas=cycle[:3] + 2),
        save_fields(tmp_path / "b.nc", 1, 1, tas=np.tile(cycle, 2)),
    )
    comparison = compare(*paths)
    entry = summarize_response(comparison)["tas"]
    assert entry["difference"] == pytest.approx(2) and entry["period"] == "Jan, Feb, Mar of different years"
    assert "p_value" not in entry and ["significance of the differences"] in comparison.not_computed.values()
    np.testing.assert_allclose(
        experiment.compute_responses(comparison)["tas"].popitem()[1].members[0], [2, 2, 2]
    )


@pytest.mark.parametrize(
    ("start", "end", "months"),
    [
        ("2002", "2002", range(12, 24)),
        ("2001-11", "", range(10, 36)),
        ("", "2001/2", range(2)),
        ("2002-01-01", "2003-01-01", range(12, 24)),
        ("1 Mar 2001", "2002-02-30", range(2, 14)),
        ("0", "20011231", range(12)),
    ],
)
def test_start_and_end_select_months_but_keep_a_reference_of_other_years(tmp_path, start, end, months):
    values = 280 + np.arange(36) / 4
    paths = [
        save_fields(tmp_path / f"{name}.nc", year, 1, tas=values)
        for name, year in (("a", 2001), ("b", 2001), ("c", 1950))
    ]
    selected, control, reference = (
        e.members[0].get_series("tas") for e in compare(*paths, start, end).ensembles
    )
    np.testing.assert_allclose([selected, control], [values[months] - 273.15] * 2, atol=1e-4)
    assert len(reference) == 36


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2003", "end": "2002"}, "--start 2003 is after --end 2002"),
        ({"end": "2001-13"}, "Cannot read --end '2001-13'"),
        ({"start": "01/02/2001"}, "Cannot read --start"),
        ({"start": 2010}, "covers 2001-01 to 2002-12, and has no month in --start 2010"),
        ({"control": "a.nc"}, "has no experiment to compare with"),
    ],
)
def test_invalid_options_are_refused_before_anything_is_written(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=message):
        seamline.write_report(save_fields(tmp_path / "a.nc", 2001, tas=np.full(2, 288.0)), **options)
    assert not (tmp_path / "report").exists()


def simulate_warming(year_count, forcing=FORCING):
    return forcing / -FEEDBACK * (1 - np.exp(-(np.arange(year_count) + 0.5) / 25))


def save_climate(path, seed, forcing, year_count=100):
    """Save an energy-balance model with a drift and an imbalance that its control shares."""
    warming = simulate_warming(year_count, forcing) + 0.05 * draw_red_noise(seed, 0.5, year_count)
    imbalance = 0.8 + forcing + FEEDBACK * warming + 0.1 * draw_red_noise(seed + 10, 0, year_count)
    fluxes = {
        "rsdt": np.full(year_count, 340.0),
        "rsut": 100 - imbalance / 4,
        "rlut": 240 - 3 * imbalance / 4,
    }
    return save_fields(path, 1850, tas=287 + 0.005 * np.arange(year_count) + warming, **fluxes)


def test_the_command_recovers_a_planted_climate_sensitivity_together_with_a_reference(tmp_path):
    abrupt, control = (
        save_climate(tmp_path / "abrupt.nc", 0, FORCING),
        save_climate(tmp_path / "control.nc", 1, 0),
    )
    reference = save_fields(tmp_path / "observed.nc", 1850, tas=np.full(100, 287.0))
    printed = run_cli(
        "report", abrupt, "--control", control, "-r", reference, "--end", 1939, "-o", tmp_path / "out"
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    result = summary["gregory"]
    for key, expected in {
        "forcing": FORCING,
        "feedback": FEEDBACK,
        "sensitivity": FORCING / -FEEDBACK / 2,
    }.items():
        assert result[key] == pytest.approx(expected, rel=0.02)
    change = np.subtract(*(xr.load_dataset(path).drop_vars("time_bnds") for path in (abrupt, control)))
    change = change.isel(time=slice(90), lat=0, lon=0)
    fit = scipy.stats.linregress(change.tas, change.rsdt - change.rsut - change.rlut)
    assert (result["forcing"], result["feedback"]) == pytest.approx((fit.intercept, fit.slope), rel=1e-4)
    assert (
        result["year_count"] == 90 and result["co2_factor_is_assumed"] and "If CO₂ was quadrupled" in printed
    )
    warming = simulate_warming(90).mean()
    assert summary["control"]["tas"]["difference"] == pytest.approx(warming, abs=0.03)
    assert summary["tas"]["bias"] == pytest.approx(warming + 0.005 * 44.5, abs=0.03)
    assert xr.load_dataset(tmp_path / "out/gregory.nc").fit[0] == pytest.approx(result["forcing"])


@pytest.mark.parametrize(("name", "doublings"), [("abrupt-2xCO2", 1), ("abrupt-0p5xCO2", -1), ("hosing", 0)])
def test_the_sensitivity_is_per_doubling_and_requires_a_forcing(tmp_path, name, doublings):
    paths = (
        save_climate(tmp_path / f"{name}.nc", 0, doublings * FORCING / 2),
        save_climate(tmp_path / "b.nc", 1, 0),
    )
    (regression,) = gregory.compute_regressions(compare(*paths)).values()
    expected = pytest.approx(FORCING / -FEEDBACK / 2, rel=0.03) if doublings else None
    assert regression.summarize().get("sensitivity") == expected


def test_the_gregory_intervals_have_about_95_percent_coverage():
    warming = simulate_warming(150)
    fits = [
        fit_gregory(warming, FORCING + FEEDBACK * warming + 0.4 * noise)
        for noise in draw_red_noise(0, 0.3, 150, 600).T
    ]
    for name, expected in {
        "forcing": FORCING,
        "feedback": FEEDBACK,
        "equilibrium_warming": FORCING / -FEEDBACK,
    }.items():
        estimates = [getattr(fit, name) for fit in fits]
        assert 0.92 < np.mean([abs(e.value - expected) < e.margin for e in estimates]) < 0.98


def test_the_response_includes_the_atlantic_overturning(tmp_path):
    ocean, variations = planted_ocean.make_regular_ocean(), 1 + 0.02 * draw_red_noise(0, 0, 12, 2)
    scales = variations[:, 0] * np.linspace(1, 0.4, 12), variations[:, 1]
    paths = [
        save_dataset(planted_ocean.add_time(ocean, scale, days=360), tmp_path / name / "ocean.nc").parent
        for name, scale in zip(("hosing", "control"), scales, strict=True)
    ]
    comparison, expected = compare(*paths), planted_ocean.AMOC * np.subtract(*scales).mean()
    responses = experiment.compute_responses(comparison)
    summary = {"name": "hosing", **experiment.summarize(comparison, comparison.ensembles[0], responses)}
    assert summary["control"]["amoc"]["difference"] == pytest.approx(expected, rel=1e-3)
    assert "Sv (significant)" in next(experiment.describe_response(summary))
    figures = {b.name: b for b in experiment.iter_blocks(comparison, responses) if isinstance(b, FigureSpec)}
    assert figures["control_series"].panels[0].lines[0].key == "amoc"
    section = figures["control_sections"].panels[0]
    assert (
        section.field.min() == pytest.approx(expected, rel=1e-3)
        and not section.hatched[section.field.argmin(...)]
    )


def test_a_redated_hosing_branch_is_aligned_with_its_parent_and_shows_every_budget_term(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # for the toy atmosphere in the worker
    parent = make_run(tmp_path / "parent", start="2001-01-30", length="3 days", leg_length="1 day")
    seamline.execute_run(parent)
    hosing = {"action": "add", "field": "freshwater", "region": "north_atlantic", "total": "0.3 Sv"}
    overrides = {"perturbations": {"hosing": hosing}, "length": "2 days"}
    branch = seamline.branch_run(
        parent, tmp_path / "branch", "2001-01-31", start="2051-01-31", overrides=overrides
    )
    seamline.execute_run(branch)
    comparison = compare(branch, parent, start="2051-02")
    entry, runs = summarize_response(comparison)["wfo"], run.read_runs(comparison)
    assert entry["period"] == "2051-02 (the control's 2001-02)"
    diagnostics = runs[comparison.ensembles[0]]
    assert len(diagnostics.budget["water_hosing"][0]) == 1
    assert entry["difference"] == pytest.approx(diagnostics.estimate_mean("water_hosing").value, rel=0.02)

    runs = run.read_runs(compare(branch))
    (figure,) = (block for block in run.build_budget(runs) if isinstance(block, FigureSpec))
    plotted = {line.key for panel in figure.panels if panel for line in panel.lines}
    (diagnostics,) = runs.values()
    assert {"water_hosing", "heat_conservation", "water_conservation"} <= plotted
    assert {term for term in diagnostics.budget if diagnostics.get_maximum(term) > 1e-3} <= plotted
