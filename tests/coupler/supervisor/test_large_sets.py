"""The settings, status, worker and job scripts of hindcast sets, without running a model."""

import io
import re
from collections import Counter

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from coupler import api
from coupler.cli.progress import ProgressLines
from coupler.cli.status_view import build_status_view
from coupler.rundir.directory import RunDirectory
from coupler.rundir.forecast_axes import Forecast, arrange_forecast_records
from coupler.rundir.logs import open_log
from coupler.rundir.run_yaml import read_settings
from coupler.supervisor.resume import resume_members
from coupler.supervisor.status_publisher import StatusPublisher
from coupler.transport.launch import Launch
from coupler.transport.messages import LegSummary, StepRequest
from coupler.worker.serve import Worker
from seamline.errors import BlowUpError, SetupError
from seamline.io.time_axis import to_seconds
from seamline.time import format_date, parse_date
from tests.helpers.cli import make_run
from tests.helpers.toy_atmosphere import Toy

YEARLY = {"first": "1991-11-01", "last": "2020-11-01", "every": "1 year"}


def read_set(path, hindcast, **settings):
    return read_settings(RunDirectory(make_run(path, hindcast=hindcast, **settings)))


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ("2002-1-1", ["2002-01-01"]),
        (["1 Nov 2003", 20020101], ["2002-01-01", "2003-11-01"]),
        (
            {"First": "2001-01-31", "last": "2001-04-01", "every": "1 month"},
            ["2001-01-31", "2001-02-28", "2001-03-31"],
        ),
    ],
)
def test_starts_are_read_in_order(tmp_path, starts, expected):
    assert list(map(format_date, read_set(tmp_path, {"starts": starts}).starts)) == expected


@pytest.mark.parametrize(
    ("hindcast", "message"),
    [
        ({"starts": []}, "hindcast.starts: .*at least 1"),
        ({"starts": ["2002-01-01", "2002-1-1"]}, "2002-01-01 is given twice"),
        ({"starts": ["2002-02-30"]}, "hindcast.starts: .* has no 2002-02-30"),
        ({"starts": YEARLY | {"last": "1990-01-01"}}, "precedes first"),
        ({"starts": YEARLY | {"every": "1 month"}}, "349 starts of members = 30 are 10,470 forecasts"),
        ({"starts": YEARLY | {"every": "1 second"}}, "limit of 10,000"),
        ({"starts": YEARLY, "atmosphere": "Restart"}, "requires from_run"),
        ({"starts": YEARLY, "from_run": "a", "ocean_restarts": "%Y"}, "Remove one"),
        ({"starts": YEARLY, "ocean_restarts": "restart.nc"}, "has no %Y"),
    ],
)
def test_invalid_sets_are_refused(tmp_path, hindcast, message):
    with pytest.raises(SetupError, match=message):
        read_set(tmp_path, hindcast, members=30)


def test_each_forecast_has_its_own_perturbation(tmp_path):
    specs = read_set(tmp_path, {"starts": YEARLY, "from_run": "control"}, members=25).list_members()
    assert len({spec.perturbation_seed for spec in specs} - {None}) == 750


def test_the_ocean_job_holds_max_parallel_oceans(tmp_path):
    make_run(tmp_path, hindcast={"starts": YEARLY}, members=25, max_parallel=16)
    scripts = {path.name: text for path, text in api.render_job_scripts(tmp_path).items()}
    assert "--ntasks=16\n" in scripts["ocean.sh"]


def test_the_status_of_750_forecasts_fits_a_screen(tmp_path, capsys):
    settings, run = read_set(tmp_path, {"starts": YEARLY}, members=25), RunDirectory(tmp_path)
    run.state.mkdir()
    logger = open_log(run, "supervisor")
    members = resume_members(run, settings, logger)[1]
    publisher = StatusPublisher(run, settings, members, logger, None, ProgressLines().show_status)
    alarm = {"name": "ice_pile_up", "date": "1991-11-02", "message": "Thick ice."}
    for member in members[:300]:
        member.state, member.committed_summary = "finished", LegSummary(alarms=[alarm])
    for member in members[300:400]:
        member.record_failure(BlowUpError(f"NaN in {member.name}."), 0)
    for member in members[400:404]:
        member.is_in_slot = True
    status = publisher.publish()

    expected = {"finished": 300, "failed": 100, "running": 4, "queued": 346}
    assert Counter(member["state"] for member in status.to_json()["members"]) == expected
    assert capsys.readouterr().out.endswith(
        "300 of 750 forecasts finished, 4 running, 346 queued, 100 failed\n"
    )
    Console(file=(screen := io.StringIO()), width=100).print(build_status_view(status))
    assert len(screen.getvalue().splitlines()) < 50
    assert re.search(r"2007-11-01 +m400-m424 +4 +21", screen.getvalue())
    assert "and 295 more" in screen.getvalue() and "NaN in m300" in screen.getvalue()
    families = text_string_to_metric_families((run.state / "metrics.prom").read_text())
    samples = [sample for family in families for sample in family.samples]
    assert {
        s.labels["state"]: s.value for s in samples if s.name == "seamline_forecasts" and s.value
    } == expected
    assert len(samples) < 300


def test_a_worker_keeps_only_the_states_of_members_in_progress(tmp_path):
    period = read_set(tmp_path, {"starts": "2001-01-01"}).period
    launch, toy = Launch(RunDirectory(tmp_path), "test"), Toy(Toy.Settings(), period)
    worker, surface = Worker(launch, toy), {"surface_temperature": np.full(toy.description.grid.shape, 280.0)}
    for member in range(20):
        launch.get_reply_queue(member).directory.mkdir(parents=True)
        (reply,) = worker.compute_replies(StepRequest(0, member, "2001-01-01", surface, cold_start=True))
        if member:
            launch.remove_member(member)
        worker.send_reply(reply)  # too late for a removed member
    assert sorted(worker._members) == [0, 19]


def test_monthly_leads_follow_the_calendar_and_omit_a_shorter_mean():
    def to_bounds(*dates):
        edges = [to_seconds(parse_date(date, "noleap")) for date in dates]
        return np.stack([edges[:-1], edges[1:]], axis=1)

    first, second = (parse_date(date, "noleap") for date in ("2001-11-16", "2002-02-01"))
    records, coordinates = arrange_forecast_records(
        [Forecast(first, 0), Forecast(first, 1), Forecast(second, 1)],
        [
            to_bounds("2001-11-16", "2001-12-01", "2002-01-01", "2002-01-16"),
            to_bounds("2001-11-16", "2001-12-01", "2001-12-16"),
            to_bounds("2002-02-01", "2002-03-01"),
        ],
        "monthly",
    )
    assert records[..., 0].tolist() == [[[0, 1], [0, -1], [0, -1]], [[-1, 2], [-1, -1], [-1, -1]]]
    assert coordinates["days"][1].tolist() == [[15, 31, 15], [28, 31, 30]]
    assert coordinates["lead"][2]["units"] == "months"
