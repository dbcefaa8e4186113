"""Run directories with restarts that no model wrote, for fast tests of what a restart records."""

import json

from coupler.rundir.branch import BranchOrigin, write_branch
from coupler.rundir.directory import RunDirectory
from coupler.rundir.restarts import COMPONENTS, MANIFEST, Restarts
from coupler.rundir.run_yaml import read_settings
from seamline.time import parse_date
from tests.helpers.cli import make_run


def create_run(directory, **settings):
    run = RunDirectory(make_run(directory, **{"start": "2001-01-01", "length": "1 year"} | settings))
    run.state.mkdir()
    return run


def commit_restart(run, date, *overrides, member=0, records=None, output=None):
    """Commit a restart with the settings that `run` resolves to, as the supervisor would."""
    settings, staging = read_settings(run, overrides), run.work / "staging"
    for component in (*COMPONENTS, "output"):
        (staging / component).mkdir(parents=True)
    for name in ("surface_in_flight", "last_air"):
        (staging / "router" / f"{name}.safetensors").touch()
    for name, text in (output or {}).items():
        (staging / "output" / name).write_text(text)
    records = {"settings": settings.get_record()} | (records or {})
    restarts = Restarts(run, member, settings.calendar)
    restarts.commit(
        staging,
        parse_date(date, settings.calendar),
        "run",
        settings.get_result_affecting_settings(),
        {},
        records,
    )
    return settings


def downgrade_manifests(run, *unknown_keys):
    """Rewrite the manifests as release 0.1.0 wrote them, without `unknown_keys` in `science`."""
    for path in run.get_restart_directory(0).glob(f"*/{MANIFEST}"):
        manifest = json.loads(path.read_text())
        del manifest["settings"], manifest["committed_at"]
        for key in unknown_keys:
            del manifest["science"][key]
        path.write_text(json.dumps(manifest))


def edit_run_yaml(run, **sections):
    run.run_yaml.write_text(json.dumps(json.loads(run.run_yaml.read_text()) | sections))


def create_branch(run, date, *overrides, name="branch", ocean_only=False, record_ocean=None):
    """Return the branch's run directory, beside `run`, and the messages."""
    new = RunDirectory(run.root.parent / name)
    return new, write_branch(BranchOrigin(run, 0, date, ocean_only), new, overrides, record_ocean)
