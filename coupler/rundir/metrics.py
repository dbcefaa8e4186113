"""The status as a Prometheus text file, for node_exporter's textfile collector."""

import time
from collections import Counter
from functools import cache

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.status import CLIMATE_VARIABLES, RunStatus
from seamline.storage import write_atomically

_STATES = ("queued", "running", "stopped", "failed", "finished")
_MAX_FAILED_FORECASTS = 20
_MEMBER_GAUGE_HELP = {
    "done": "Fraction of the member's period that is completed.",
    "failures": "Failed attempts at the current leg.",
    "simulated_years_per_day": "Simulated years per day of wall time.",
    "seconds_left": "Wall time to the run's end, at that rate.",
    "core_hours_per_simulated_year": "Cost of the ocean and the router.",
    "gpu_hours_per_simulated_year": "The member's fraction of the worker's GPU time.",
    "ocean_waiting_share": "Fraction of wall time that the ocean waits for its fluxes.",
    "waiting_for_atmosphere_share": "Fraction of wall time that the router waits for the atmosphere.",
}


def write_metrics(run_directory: RunDirectory, status: RunStatus) -> None:
    registry, run = CollectorRegistry(), str(run_directory.root)

    @cache  # each gauge is registered at its first use, so that one without a value is absent
    def get_gauge(name: str, help_text: str, *labels: str) -> Gauge:
        return Gauge(f"seamline_{name}", help_text, ("run", *labels), registry=registry)

    get_gauge("updated_timestamp_seconds", "When this file was written.").labels(run).set(time.time())
    state = get_gauge("state", "1 for the state that the member is in.", "member", "state")
    budget = get_gauge(
        "budget", "A budget term's mean so far: heat in W/m2, water in kg/m2/s.", "member", "line"
    )
    alarm = get_gauge("alarm", "1 for each alarm that was raised.", "member", "alarm")
    members = status.members
    if status.hindcast:  # thousands of members would be hundreds of thousands of time series
        counts = Counter[str](member.state for member in members)
        for name in _STATES:
            get_gauge("forecasts", "The number of forecasts in each state.", "state").labels(run, name).set(
                counts[name]
            )
        members = tuple(member for member in members if member.state == "running")
        members += tuple(member for member in status.members if member.state == "failed")[
            :_MAX_FAILED_FORECASTS
        ]
    for member in members:
        labels = run, member.name
        for name in _STATES:
            state.labels(*labels, name).set(member.state == name)
        for name, help_text in _MEMBER_GAUGE_HELP.items():
            if (value := getattr(member, name)) is not None:
                get_gauge(name, help_text, "member").labels(*labels).set(value)
        for name, variable in CLIMATE_VARIABLES.items():
            if (value := member.climate[name]) is not None:
                help_text = f"Latest {variable.label}, in {variable.units}."
                get_gauge(f"{name}_{variable.metric_suffix}", help_text, "member").labels(*labels).set(value)
        for term, mean in member.budget.items():
            budget.labels(*labels, term).set(mean)
        for raised in member.alarms:
            alarm.labels(*labels, raised["name"]).set(1)
    with write_atomically(run_directory.state / "metrics.prom") as temporary_path:
        temporary_path.write_bytes(generate_latest(registry))
