"""The scorecard: each source beside the observations that Seamline ships, and maps of its main biases."""

from collections.abc import Iterator
from typing import Any

from coupler.plugins.page import Table
from coupler.plugins.report.comparison import Comparison
from coupler.plugins.report.derived import get_attributes
from coupler.plugins.report.figures import FigureSpec
from coupler.plugins.report.formatting import format_bias, format_estimate, format_number, format_units
from coupler.plugins.report.layout import build_map_row
from coupler.plugins.report.observations.climatology import OBSERVED_FIELDS
from coupler.plugins.report.observations.published import TRANSPORTS
from coupler.plugins.report.scorecard import Scorecard

_MAPPED_BIASES = {"tos": "RdBu_r", "sos": "RdBu_r", "pr": "BrBG"}
_FIELD_CAPTION = (
    "Time-mean maps against the climatology of the same calendar months, weighted by area over the cells that both "
    "have. Fluxes are positive downward. The years differ, and the ship-based climatologies predate recent warming."
)
_INDEX_CAPTION = (
    "Circulation and ENSO. The ENSO metrics follow the CLIVAR 2020 package, on detrended monthly anomalies."
)


def iter_blocks(comparison: Comparison, scorecard: Scorecard) -> Iterator[Table | FigureSpec]:
    source_column = ["Source"] * (len(comparison.ensembles) > 1)
    field_rows, index_rows = [], []
    for key in dict.fromkeys(key for scores in scorecard.scores.values() for key in scores):
        for ensemble, scores in scorecard.scores.items():
            if not (score := scores.get(key)):
                continue
            row = [_format_label(score), *[ensemble.name for _ in source_column], score["source"]]
            values = [format_estimate(score["value"], score.get("value_margin")), f"{score['observed']:.4g}"]
            if key in OBSERVED_FIELDS:
                means = [format_number(score[column]) for column in ("value", "observed")]
                field_rows.append([*row, *means, *format_bias(score["bias"], score["rmse"])])
            else:
                index_rows.append([*row, *values])
    header = [*source_column, "Observations", "Value", "Observed"]
    if field_rows:
        yield Table(_FIELD_CAPTION, ["Field", *header, "Bias", "RMSE"], field_rows, 2 + len(source_column))
    if index_rows:
        yield Table(_INDEX_CAPTION, ["Metric", *header], index_rows, 2 + len(source_column))

    rows = [
        build_map_row(comparison, name, get_attributes(name)["long_name"], scorecard.biases[name], colormap)
        for name, colormap in _MAPPED_BIASES.items()
    ]
    caption = "Time mean minus the observed climatology in the table."
    yield FigureSpec.from_rows("observed_bias", "Bias against observations", caption, rows, columns=2)


def describe_transports(scores: dict[str, dict[str, Any]]) -> list[str]:
    """Return at most one finding, from the `scorecard` entry of a source's summary."""
    parts = [
        f"{score['long_name']} is {format_estimate(score['value'], score.get('value_margin'))} {score['units']} "
        f"(observed: {score['observed']:g})."
        for key, score in scores.items()
        if key in TRANSPORTS
    ]
    return [" ".join(parts)] if parts else []


def _format_label(score: dict[str, Any]) -> str:
    return str(score["long_name"]) + f" ({format_units(score['units'])})" * (score["units"] != "1")
