"""The scores of each index as JSON data, and the finding that they give."""

from itertools import takewhile
from typing import Any

import numpy as np

from coupler.plugins.report.formatting import format_number, format_units, get_difference_units
from coupler.plugins.verification.hindcasts import Hindcasts
from coupler.plugins.verification.scores import SCORES
from coupler.plugins.verification.skill import LeadSkill
from seamline.fields import Array

type Scores = dict[str, Any]
"""One entry of the JSON output. See docs/verification.md."""

PREDICTORS = ("forecast", "persistence", "climatology", "emulator")


def summarize_skill(hindcasts: Hindcasts, skills: list[LeadSkill]) -> dict[str, Scores]:
    """Return an entry for each index. A score that cannot be computed is None."""
    summaries = {}
    for region in dict.fromkeys(region for skill in skills for region in skill.columns.regions):
        selected = [skill for skill in skills if region in skill.columns.regions]
        predictors = [name for name in PREDICTORS if any(name in skill.scores for skill in selected)]
        entries = {name: _collect_scores(selected, name, region) for name in predictors}
        summaries[f"{hindcasts.name}_{region}" if region else hindcasts.name] = {
            "lead": [skill.lead for skill in selected],
            "lead_units": hindcasts.lead_units,
            "units": get_difference_units(hindcasts.units),
            "start_count": [skill.start_count for skill in selected],
            **entries.pop("forecast"),
            **entries,
        }
    return summaries


def _collect_scores(skills: list[LeadSkill], predictor: str, region: str) -> Scores:
    entry: Scores = {}
    for score in SCORES:
        values = np.full((len(skills), 3), np.nan)
        for row, skill in zip(values, skills, strict=True):
            if predictor in skill.scores:
                row[:] = skill.scores[predictor][score][:, skill.columns.regions.index(region)]
        listed = np.where(np.isfinite(values), values, np.array(None))
        entry |= {score: listed[:, 0].tolist(), f"{score}_interval": listed[:, 1:].tolist()}
    return entry


def get_values(summary: Scores, predictor: str, key: str) -> Array:
    return np.array((summary if predictor == "forecast" else summary[predictor])[key], float)


def describe_skill(name: str, summary: Scores) -> str:
    """State the first lead's scores, and up to which lead the RMSE is below that of each baseline."""
    leads, rmse, acc = summary["lead"], get_values(summary, "forecast", "rmse"), summary["acc"][0]
    text = f"{name}: RMSE {format_number(rmse[0])} {format_units(summary['units'])}".rstrip()
    text += "" if acc is None else f" and ACC {acc:.2f}"
    text += f" at lead {leads[0]:g} ({summary['lead_units']}), from {summary['start_count'][0]} starts."
    for baseline in (baseline for baseline in PREDICTORS if baseline in summary):
        count = len(list(takewhile(bool, rmse < get_values(summary, baseline, "rmse"))))
        if count:
            extent = "at every lead" if count == len(leads) else f"up to lead {leads[count - 1]:g}"
            text += f" Its RMSE is below the {baseline}'s {extent}."
        else:
            text += f" Its first RMSE is not below the {baseline}'s."
    return text
