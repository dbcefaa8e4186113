"""How an experiment relates to its control: the offset between their years, and the ratio of their CO2."""

import math
import re
from pathlib import Path

from coupler.plugins.sources import Source
from coupler.rundir.run_yaml import read_settings
from seamline.storage import read_json_or_empty


def find_year_offset(experiment: Source, control: Source) -> int:
    """Return the control's year minus the experiment's at the branch point.

    It is nonzero only for a re-dated branch: of the control, or of the control's parent.
    """
    first, second = _find_ancestor_offsets(experiment), _find_ancestor_offsets(control)
    return next((offset - second[name] for name, offset in first.items() if name in second), 0)


def _find_ancestor_offsets(source: Source) -> dict[str, int]:
    """Return the year offsets of a run and its parent, by directory name, which survives a move."""
    if not (run := source.run):
        return {}
    offsets = {run.root.resolve().name: 0}
    if origin := read_json_or_empty(run.identity).get("branched_from"):
        offset = int(origin["date"].partition("-")[0]) - read_settings(run).period.start.year
        offsets[Path(origin["folder"]).name] = offset
    return offsets


def find_co2_factor(experiment: Source, control: Source) -> float | None:
    """Return the experiment's CO2 over the control's, from their settings or from a name such as abrupt-4xCO2.

    Returns:
        None if neither states it, and NaN if only one of two runs sets `co2_ppm`.
    """
    if experiment.run and control.run:
        first, second = (
            read_settings(run).atmosphere.model_extra or {} for run in (experiment.run, control.run)
        )
        if bool(first.get("co2_ppm")) != bool(second.get("co2_ppm")):
            return math.nan
        numerator, denominator = (
            float(s.get("co2_scale", 1)) * float(s.get("co2_ppm") or 1) for s in (first, second)
        )
        return numerator / denominator
    match = re.search(r"(\d+(?:[p.]\d+)?)xco2", f"{experiment.description} {experiment.name}".lower())
    return float(match[1].replace("p", ".")) if match else None
