"""Run the conformance checks and report their results."""

import tempfile
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from atmos_adapter.conformance.checks import CHECKS
from atmos_adapter.conformance.idealized_run import ConformanceError, IdealizedRun
from atmos_adapter.conformance.response import SST_ANOMALY, measure_nino3_response
from atmos_adapter.interface import Atmosphere
from atmos_adapter.registry import load_atmosphere
from seamline.description import Description
from seamline.errors import SetupError
from seamline.time import Window, parse_date

MIN_STEP_COUNT, MAX_STEP_COUNT = 3, 500  # every step's fields are kept in memory


@dataclass
class Report:
    description: Description
    days: float
    passed: dict[str, str] = field(default_factory=dict)  # summary by check name
    failed: dict[str, str] = field(default_factory=dict)  # error message by check name
    response: dict[str, float] = field(default_factory=dict)  # see `measure_nino3_response`

    def __str__(self) -> str:
        lines = [f"{self.description.name}, for {self.days:g} days", *self.description.notes, ""]
        lines += [f"ok      {name}: {summary}" for name, summary in self.passed.items()]
        lines += [f"FAILED  {name}: {message}" for name, message in self.failed.items()]
        if self.response:
            components = {
                name: value
                for name, value in self.response.items()
                if name not in ("net_heat", "eastward_wind")
            }
            lines += [
                "",
                f"Response to an SST anomaly of {SST_ANOMALY:g} K in Nino 3, over the second half of the run:",
                f"  net heat flux in Nino 3  {self.response['net_heat']:+6.1f} W m-2 K-1  (negative damps El Nino)",
                *(f"    {name:22} {value:+6.1f}" for name, value in components.items()),
                f"  eastward wind in Nino 4  {self.response['eastward_wind']:+6.2f} m s-1 K-1  (positive amplifies it)",
            ]
        return "\n".join(lines)


def check_conformance(atmosphere: Atmosphere[Any], period: Window, measure_response: bool = True) -> Report:
    """Check `atmosphere` over `period`. If it passes and `measure_response` is set, run it with a Nino 3 anomaly."""
    description = atmosphere.description
    if not MIN_STEP_COUNT <= (step_count := period.length // description.step) <= MAX_STEP_COUNT:
        raise SetupError(
            f"The period from {period.start} to {period.end} has {step_count} steps of {description.name}.",
            f"Test it for {MIN_STEP_COUNT} to {MAX_STEP_COUNT} steps.",
        )
    report = Report(description, step_count * description.step / timedelta(days=1))
    with tempfile.TemporaryDirectory() as directory:
        try:
            run = IdealizedRun(atmosphere, period.split(description.step), Path(directory))
        except ConformanceError as error:
            report.failed["shapes"] = str(error)
            return report
        report.passed["shapes"] = "every declared field is (lat, lon)"
        for name, check in CHECKS.items():
            try:
                report.passed[name] = check(run)
            except ConformanceError as error:
                report.failed[name] = str(error)
        if measure_response and not report.failed:
            report.response = measure_nino3_response(run)
    return report


def assert_conforms(
    model: str,
    settings: dict[str, Any] | None = None,
    start: str = "2001-01-01",
    days: float = 1,
    calendar: str = "proleptic_gregorian",
) -> Report:
    """Run the checks, and raise `AssertionError` with the report if one fails.

    `model` and `settings` are the `atmosphere` section of `run.yaml`. Paths are relative to the working directory.
    """
    date = parse_date(start, calendar)
    period = Window(date, date + timedelta(days=days))
    report = check_conformance(
        load_atmosphere(model, settings or {}, period, Path("settings")), period, measure_response=False
    )
    if report.failed:
        raise AssertionError(str(report))
    return report
