import re
import subprocess
from threading import Event

import pytest

from coupler.batch import ocean_job
from coupler.batch.jobs import Jobs
from coupler.batch.schedulers import JobState
from coupler.batch.scripts import render_scripts
from coupler.batch.submit import validate_batch_settings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_example, read_settings, write_run_yaml
from coupler.supervisor.allocation import WalltimeExceededError
from seamline.errors import RunError, SetupError
from tests.helpers.cli import ROOT, make_run, wait_until

SHELL_METACHARACTERS = """a b'c"d$(touch bad)`touch bad`;%j"""
LAYOUTS = [("slurm", "separate"), ("slurm", "single"), ("pbs", "separate"), ("pbs", "single")]


def make_settings(directory, **keys):
    return read_settings(RunDirectory(make_run(directory, **keys)))


@pytest.mark.parametrize(("scheduler", "layout"), LAYOUTS)
def test_users_text_stays_text_when_bash_runs_the_scripts(tmp_path, scheduler, layout):
    root = tmp_path / SHELL_METACHARACTERS
    side = {
        "python": "py thon$x",
        "environment": {"WORD": SHELL_METACHARACTERS},
        "source": "set up'.sh",
        "modules": SHELL_METACHARACTERS,
    }
    settings = make_settings(
        root, batch={"scheduler": scheduler, "layout": layout, "ocean": side, "worker": side}
    )
    (root / "py thon$x").write_text(
        '#!/bin/bash\nprintf "%s\\n" "$WORD" "$LOADED" "$@" > "$$.tmp"; mv $$.tmp $$.seen'
    )
    (root / "py thon$x").chmod(0o755)
    (root / "set up'.sh").write_text("")
    jobs = Jobs(RunDirectory(root), "1", scheduler)
    jobs.root.mkdir(parents=True)
    scripts = render_scripts(jobs, settings, [f"a={SHELL_METACHARACTERS}"])
    for role, text in scripts.items():
        jobs.get_script_path(role).write_text(text)
    for role in scripts if layout == "separate" else ["ocean"]:
        with_modules = 'module() { export LOADED="$2"; }; export -f module; bash "$0"'
        subprocess.run(["bash", "-c", with_modules, jobs.get_script_path(role)], cwd=tmp_path, check=True)
    wait_until(jobs.get_exit_marker_path("worker-0").exists)
    seen = [path.read_text().splitlines() for path in root.glob("*.seen")]
    assert len(seen) == 2
    for arguments in seen:
        assert arguments[:2] == [SHELL_METACHARACTERS, SHELL_METACHARACTERS]
        assert (arguments[6], arguments[-1]) == (str(root), f"--set=a={SHELL_METACHARACTERS}")
    assert not list(tmp_path.rglob("bad"))


@pytest.mark.parametrize(
    "keys", [{"account": "a\nrm x"}, {"ocean": {"options": "--mem=1\nrm x"}}, {"account": "a\n"}]
)
def test_newline_in_a_directive_is_rejected(tmp_path, keys):
    with pytest.raises(SetupError, match="batch"):
        make_settings(tmp_path, batch=keys)


@pytest.mark.parametrize(
    "profile", sorted((ROOT / "deploy" / "sites").glob("*.yaml")), ids=lambda path: path.name
)
def test_the_example_sites_give_scripts_and_the_runs_own_keys_win(tmp_path, profile):
    ocean = {"model": "nemo", "folder": ".", "ranks": 32}
    settings = make_settings(tmp_path, members=3, ocean=ocean, batch={"profile": profile, "account": "mine"})
    validate_batch_settings(settings)
    script = render_scripts(Jobs(RunDirectory(tmp_path), "1", settings.batch.scheduler), settings, [])[
        "ocean"
    ]
    assert "mine" in script
    assert settings.ocean.launcher[0] != "mpirun" or settings.batch.layout == "single"
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_user_template_overrides_the_built_in_one(tmp_path):
    settings = make_settings(tmp_path, members=3, batch={"templates": ".", "time": "1-06:30:00"})
    (tmp_path / "slurm-separate.sh").write_text("{{ tasks }} for {{ time }}: {{ command }}")
    scripts = render_scripts(Jobs(RunDirectory(tmp_path), "1", "slurm"), settings, [])
    assert scripts["ocean"].startswith("3 for 30:30:00: ")


def test_members_are_not_stacked_on_the_same_cores(tmp_path):
    with pytest.raises(SetupError, match="same cores"):
        validate_batch_settings(make_settings(tmp_path, members=2, ocean={"model": "nemo", "folder": "."}))


@pytest.mark.parametrize("example", ["control", "historical"])
def test_examples_take_scheduler_time_and_launcher_from_the_site_profile(tmp_path, example):
    (tmp_path / "site.yaml").write_text(
        "batch: {scheduler: pbs, time: 6 hours}\nocean: {launcher: by-member}"
    )
    write_run_yaml(RunDirectory(tmp_path), read_example(example), ["batch.profile=site.yaml"])
    settings = read_settings(RunDirectory(tmp_path))
    assert (settings.batch.scheduler, settings.batch.time.seconds) == ("pbs", 6 * 3600)
    assert settings.ocean.launcher == ["by-member"]


@pytest.mark.parametrize("scheduler", ["slurm", "pbs"])
@pytest.mark.parametrize("in_profile", [False, True])
def test_yaml_scalars_keep_their_spelling_in_the_job_script(tmp_path, scheduler, in_profile):
    batch = f"""
batch:
  scheduler: {scheduler}
  account: 01234
  ocean:
    partition: 1e3
    modules: [4.10]
    environment: {{VERSION: 4.10, MASK: 0022, FLAG: true}}
"""
    (tmp_path / "site.yaml").write_text(batch)
    run_yaml = read_example("demo").decode() + ("batch: {profile: site.yaml}" if in_profile else batch)
    (tmp_path / "run.yaml").write_text(run_yaml)
    run_directory = RunDirectory(tmp_path)
    script = render_scripts(Jobs(run_directory, "1", scheduler), read_settings(run_directory), [])["ocean"]
    for ending in ("01234", "1e3", "module load 4.10", "VERSION=4.10", "MASK=0022", "FLAG=true"):
        assert f"{ending}\n" in script


@pytest.mark.parametrize(
    ("layout", "options", "expected"),
    [
        ("separate", [], ["1:ncpus=4:ngpus=1", "1:ncpus=1:mpiprocs=1"]),
        ("separate", ["-l select=1:ncpus=8:mem=64gb"], ["1:ncpus=8:mem=64gb", "1:ncpus=1:mpiprocs=1"]),
        ("single", ["-l ncpus=12,ngpus=1,mem=64gb"], []),
    ],
)
def test_pbs_resources_in_options_replace_the_generated_select(tmp_path, layout, options, expected):
    settings = make_settings(
        tmp_path, batch={"scheduler": "pbs", "layout": layout, "worker": {"options": options}}
    )
    scripts = render_scripts(Jobs(RunDirectory(tmp_path), "1", "pbs"), settings, [])
    submitted = "".join(scripts.values()) if layout == "separate" else scripts["ocean"]
    assert re.findall(r"^#PBS -l select=(.*)", submitted, re.MULTILINE) == expected


def test_slurm_cluster_on_one_side_only_is_rejected(tmp_path):
    with pytest.raises(SetupError, match="Only one side sets --clusters=north"):
        validate_batch_settings(make_settings(tmp_path, batch={"worker": {"options": "-M north"}}))


def test_a_leg_starts_only_if_it_fits_both_jobs_and_a_chain_without_progress_ends(monkeypatch, tmp_path):
    settings, seconds_left = make_settings(tmp_path), {"ocean": 40000, "worker-0": 4000}
    monkeypatch.setattr(Jobs, "query", lambda self, role: JobState("running", "", seconds_left[role]))
    monkeypatch.setattr(
        ocean_job, "submit_jobs", lambda *arguments, after: seconds_left.update(failures=arguments[-1])
    )
    job = ocean_job.OceanJob(Jobs(RunDirectory(tmp_path), "1", "slurm", failures=2), settings, [], Event())
    job.start()
    assert job.has_time_for_leg(5000, 0)
    job.is_worker_queued(0)
    assert job.has_time_for_leg(3300, 0)
    assert not job.has_time_for_leg(3400, 0)
    job.check_time()

    assert job.queue_next(progressed=True, failure=None)
    assert seconds_left["failures"] == 0
    with pytest.raises(RunError, match="No leg was finished"):
        job.queue_next(progressed=False, failure=None)
    seconds_left["ocean"] = 30
    job = ocean_job.OceanJob(Jobs(RunDirectory(tmp_path), "1", "slurm"), settings, [], Event())
    job.start()
    with pytest.raises(WalltimeExceededError):
        job.check_time()
