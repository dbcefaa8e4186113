"""Describe the summary statistics in sentences."""

from collections.abc import Iterator

from coupler.plugins.report.errors import MIN_YEARS
from coupler.plugins.report.formatting import (
    count_decimals,
    format_bias,
    format_estimate,
    format_fixed,
    format_number,
    format_units,
    get_difference_units,
)
from coupler.plugins.report.summary import Summary

_SIGNIFICANCE_LEVEL = 0.05
_SHORT_RECORD_YEARS = 10
_TOO_SHORT = (
    f"The record is too short for trends and confidence intervals, which require {MIN_YEARS} complete years."
)
_FEEDBACK_LABELS = {"bjerknes": "Bjerknes", "shortwave": "shortwave", "heat_flux": "latent and sensible heat"}


def describe_sources(summaries: list[Summary]) -> list[str]:
    """Describe the first source in full, and the temperature and ENSO of each other source in one item."""
    findings = summaries[0]["restrictions"] + _describe_source(summaries[0])
    for other in summaries[1:]:
        subset: Summary = {key: other[key] for key in ("tos", "tas", "nino34") if key in other}
        if sentences := other["restrictions"] + [s for s in _describe_source(subset) if s != _TOO_SHORT]:
            dates = " to ".join(next(iter(other["members"].values())))
            findings.append(
                f"{other['name']}{', the reference' * other['is_reference']}, {dates}: {' '.join(sentences)}"
            )
    return findings


def _describe_source(summary: Summary) -> list[str]:
    parts = (_describe_state, _describe_ice, _describe_enso, _describe_run)
    return [sentence for describe in parts for sentence in describe(summary)]


def _format_entry(entry: Summary, key: str, units: str, sign: str = "") -> str:
    return f"{format_estimate(entry[key], entry.get(f'{key}_margin'), sign)} {format_units(units)}"


def _describe_trend(entry: Summary) -> str:
    rate = _format_entry(entry, "trend_per_decade", get_difference_units(entry["units"]), "+")
    if not _has_trend(entry):
        return f"has no significant linear trend ({rate} per decade)"
    return f"{'rises' if entry['trend_per_decade'] > 0 else 'falls'} ({rate} per decade)"


def _has_trend(entry: Summary) -> bool:
    return abs(entry["trend_per_decade"]) > max(entry["trend_per_decade_margin"], 1e-7 * abs(entry["mean"]))


def _describe_evolution(entry: Summary) -> str:
    """Return a predicate, without a final period: the linear trend, or the change if that trend misses it."""
    if entry["lowest"] == entry["highest"]:
        return "is constant"
    if not (change := entry.get("change")):
        return _describe_trend(entry)
    size = max(abs(change["value"]), abs(change.get("extreme", change["first"]) - change["first"]))
    decimals = count_decimals(max(size, abs(change["first"]) / 1000, 1e-4), 2)
    first, last, extreme = (
        key in change
        and f"{format_fixed(change[key], decimals)} {format_units(entry['units'])} in {change[f'{key}_year']}"
        for key in ("first", "last", "extreme")
    )
    if not change["is_nonlinear"]:
        # In a short record, even a large change can be insignificant.
        is_uncertain = (
            not _has_trend(entry) and change["last_year"] - change["first_year"] < _SHORT_RECORD_YEARS
        )
        if is_uncertain and round(size, decimals):
            return f"{_describe_trend(entry)}; its annual mean goes from {first} to {last}"
        return _describe_trend(entry)
    if extreme:
        text = f"goes from {first} to {extreme}, and then to {last}"
    else:
        verbs = ("cooled", "warmed") if entry["units"] == "degC" else ("fallen", "risen")
        amount = f"{format_fixed(size, decimals)} {format_units(get_difference_units(entry['units']))}"
        text = f"has {verbs[int(change['value'] > 0)]} by {amount}, from {first} to {last}"
    if recent := change.get("recent"):
        text += (
            f". The change is not linear: since {recent['first_year']}, it {_describe_trend(entry | recent)}"
        )
    return text


def _describe_mean(entry: Summary) -> str:
    """Give the confidence interval, or else the range of the records, rounded to 3 or 4 significant digits."""
    if "mean_margin" in entry or entry["lowest"] == entry["highest"]:
        return _format_entry(entry, "mean", entry["units"])
    decimals = count_decimals(max(abs(entry["lowest"]), abs(entry["highest"]), 1e-3), 3)
    decimals += count_decimals(entry["highest"] - entry["lowest"], 2) > decimals
    mean, lowest, highest = (format_fixed(entry[key], decimals) for key in ("mean", "lowest", "highest"))
    return f"{mean} {format_units(entry['units'])}" + f", ranging from {lowest} to {highest}" * (
        lowest != highest
    )


def _describe_state(summary: Summary) -> Iterator[str]:
    names = (
        "tos" if "tos" in summary else "tas",
        "hfds",
        "thetao",
        "so" if "so" in summary else "sos",
        "zos",
    )
    entries = [summary[name] for name in names if name in summary]
    for entry in entries:
        sentence = (
            f"{entry['long_name']}{' in this region' * entry['regional']} averages {_describe_mean(entry)}"
        )
        sentence += f", and {_describe_evolution(entry)}." if "trend_per_decade" in entry else "."
        if "bias" in entry:
            bias, rms = format_bias(entry["bias"], entry["rms_difference"])
            units = format_units(get_difference_units(entry["units"]))
            sentence += (
                f" Over {entry['bias_period']}, its bias against the reference is {bias} {units} (RMS {rms})."
            )
        yield sentence
    if entries and not any("trend_per_decade" in entry for entry in entries):
        yield _TOO_SHORT


def _describe_ice(summary: Summary) -> Iterator[str]:
    extents = [
        f"{entry['lowest']:.1f} to {entry['highest']:.1f}".removeprefix(f"{entry['highest']:.1f} to ")
        + f" million km² in the {hemisphere}"
        for hemisphere in ("north", "south")
        if (entry := summary.get(f"ice_extent_{hemisphere}"))
    ]
    if extents:
        volume = summary.get("ice_volume", {})
        trend = f" Its volume {_describe_evolution(volume)}." if "trend_per_decade" in volume else ""
        yield f"Sea ice extent is {' and '.join(extents)}.{trend}"


def _describe_enso(summary: Summary) -> Iterator[str]:
    if not (nino := summary.get("nino34")):
        return
    sentence = f"Niño 3.4 has a standard deviation of {_format_entry(nino, 'std', 'K')}."
    if nino.get("above_band"):
        sentence += (
            f" Its spectrum exceeds the 95 % range of red noise, most at {nino['peak_period']:.1f} ± "
            f"{nino['peak_period_margin']:.1f} years. Among periods of 2 to 7 years, this peak is "
            f"{'not ' * (nino['chance'] >= _SIGNIFICANCE_LEVEL)}significant (p = {nino['chance']:.2g})."
        )
    elif "above_band" in nino:
        sentence += " At periods of 2 to 7 years, its spectrum does not exceed the 95 % range of red noise."
    yield sentence
    slopes = [
        f"{label} {_format_entry(entry, 'slope', entry['units'], '+')}"
        for name, label in _FEEDBACK_LABELS.items()
        if (entry := summary.get(f"{name}_feedback"))
    ]
    if slopes:
        yield f"Equatorial feedbacks: {'; '.join(slopes)}."


def _describe_run(summary: Summary) -> Iterator[str]:
    if residual := summary.get("budget", {}).get("heat_unexplained"):
        units = format_units(residual["units"])
        largest = format_number(residual["largest"], 1)
        yield f"The heat budget residual is at most {largest} {units} in any coupling period."
    members = summary.get("cost", {})
    if failed := [name for name, member in members.items() if member["state"] == "failed"]:
        yield f"{', '.join(failed)} failed: `seamline status` shows the cause."
    if alarms := summary.get("alarms"):
        names = ", ".join(dict.fromkeys(str(alarm.get("name")) for alarm in alarms))
        yield f"The run raised {len(alarms)} alarm{'s' * (len(alarms) > 1)}: {names}."
    if sypd := [value for member in members.values() if (value := member["simulated_years_per_day"])]:
        span = " to ".join(dict.fromkeys(format_number(value) for value in (min(sypd), max(sypd))))
        yield f"Throughput was {span} simulated years per day (SYPD).{' No alarm was raised.' * (alarms == [])}"
