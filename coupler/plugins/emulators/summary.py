"""Scores formatted as a table, as text and as JSON."""

from typing import Any

import numpy as np
import xarray as xr

from coupler.plugins.page import Table

KELVIN_FORMAT = "#.3g"

LABELS = {
    "mean_local_r": "Mean local r",
    "globe": "All cells",
    "gmst": "GMST",
    "nh": "NH",
    "sh": "SH",
    "nino34": "Niño 3.4",
    "amv": "AMV",
    "tropical_pacific": "Tropical Pacific",
    "la_nina": "La Niña",
    "moderate": "Moderate",
    "el_nino": "El Niño",
}


def build_ranking_table(scores: xr.Dataset) -> Table:
    local = scores.region_r.sel(region="globe")
    columns = {
        "Model": scores.model.values.tolist(),
        "Mean local r": format_values(scores.mean_local_r, "z.3f"),
        "95 %": [f"{low:z.2f} to {high:z.2f}" for _, low, high in local.values],
    }
    if scores.trend_matters.any():
        columns["Without trend"] = format_values(scores.mean_local_r_without_trend, "z.3f")
    rmse = scores.region_rmse.sel(region="globe", estimate="value")
    columns["RMSE, K"] = format_values(rmse, KELVIN_FORMAT)
    columns["RMSE skill"] = format_values(scores.rmse_skill, "z.0%")
    columns["Spread / error"] = format_values(scores.local_spread_over_error, ".2f")
    for index in scores["index"].values:
        columns[f"{LABELS[index]} r"] = format_values(
            scores.index_r.sel(index=index, estimate="value"), "z.2f"
        )
    caption = f"Skill a year ahead, over {scores.sizes['case']} forecasts, ranked by RMSE"
    return Table(caption, list(columns), list(zip(*columns.values(), strict=True)))


def format_table(table: Table) -> str:
    """Format `table` at full width, regardless of the terminal."""
    rows = [table.header, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)]) for row in rows]
    return "\n".join([f"{table.caption}:", *lines])


def format_best_model(scores: xr.Dataset) -> str:
    """Name the model with the lowest RMSE, unless it does not beat persistence."""
    best = scores.isel(model=0)
    rmse = best.region_rmse.sel(region="globe", estimate="value").item()
    baseline = f"{scores.persistence_rmse.item():{KELVIN_FORMAT}} K"
    if not best.rmse_skill > 0:
        return f"No model beats persistence, whose RMSE a year ahead is {baseline}."
    return (
        f"The best model is {best.model.item()}, with an RMSE a year ahead of {rmse:{KELVIN_FORMAT}} K "
        f"against {baseline} for persistence."
    )


def list_conclusions(scores: xr.Dataset) -> list[str]:
    """Return the sentences that accompany the ranking."""
    conclusions = [format_best_model(scores)]
    misfits = [LABELS[name] for name in scores["index"].values[scores.index_trend_misfit.values]]
    if fraction := scores.trend_misfit_fraction.item():
        misfits.insert(0, f"{fraction:.0%} of the area")
    if misfits:
        conclusions.append(
            f"The trend fitted to the training years adds variance to the test years in {', '.join(misfits)}. "
            "Correlations there are of temperatures instead of anomalies. "
            "Use a lower --detrend, or exclude any spin-up."
        )
    return list(filter(None, [*conclusions, format_trend_warning(scores)]))


def format_trend_warning(scores: xr.Dataset) -> str:
    """Return a warning if a trend explains much of a model's score, or else an empty string."""
    if not scores.trend_matters.any():
        return ""
    first = scores.isel(model=int(scores.trend_matters.values.argmax()))
    return (
        f"A trend in the test years explains much of these scores: without it, {first.model.item()} falls from "
        f"{first.mean_local_r.item():z.3f} to {first.mean_local_r_without_trend.item():z.3f}. "
        "--detrend DEGREE removes the training years' trend before fitting."
    )


def to_json(scores: xr.Dataset) -> dict[str, Any]:
    """Return the scores by model, best first. Undefined values are None."""
    return {name: _serialize_model(scores.sel(model=name)) for name in scores.model.values.tolist()}


def _serialize_model(scores: xr.Dataset) -> dict[str, Any]:
    regions, indices = {}, {}
    for name in scores.region.values.tolist():
        regions[name] = _serialize_skill(
            scores.region_r.sel(region=name), scores.region_rmse.sel(region=name)
        )
    for name in scores["index"].values.tolist():
        index = scores.sel(index=name)
        counts = index.rank_histogram.values
        indices[name] = _serialize_skill(index.index_r, index.index_rmse) | {
            "crps": _round_or_none(index.crps.mean()),
            "spread_over_error": _round_or_none(index.spread_over_error),
            "inside_ensemble": _round_or_none(counts[1:-1].sum() / counts.sum()),
        }
    return {
        "rmse_skill": _round_or_none(scores.rmse_skill),
        "mean_local_r": _round_or_none(scores.mean_local_r),
        "mean_local_r_without_trend": _round_or_none(scores.mean_local_r_without_trend),
        "trend_matters": bool(scores.trend_matters),
        "spread_over_error": _round_or_none(scores.local_spread_over_error),
        "regions": regions,
        "indices": indices,
    }


def _serialize_skill(r: xr.DataArray, rmse: xr.DataArray) -> dict[str, Any]:
    skill: dict[str, Any] = {}
    for name, estimates in (("r", r), ("rmse", rmse)):
        skill[name], *skill[f"{name}_interval"] = map(_round_or_none, estimates.values)
    return skill


def _round_or_none(value: Any) -> float | None:
    return float(f"{float(value):z.5g}") if np.isfinite(value) else None


def format_values(values: xr.DataArray, format_spec: str) -> list[str]:
    return [format(value, format_spec) if np.isfinite(value) else "-" for value in values.values]
