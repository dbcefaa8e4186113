"""The scheduler clients' replies.

openpbs_replies.json was recorded from OpenPBS 23.06.06, with the user name replaced. Slurm's state names
and its output under --clusters are those of its source; test_slurm*.py run a real one.
"""

import json
import subprocess
import time
from pathlib import Path

import pytest

from coupler.batch.schedulers import Dependencies, JobState, Pbs, Slurm, base, pbs
from seamline.errors import SetupError

PBS_REPLIES = json.loads(Path(__file__).with_name("openpbs_replies.json").read_text())


def stub_clients(monkeypatch, *replies):
    """Return the list that receives each command line. Each reply is a dict like those of PBS_REPLIES."""
    commands, remaining = [], list(replies)

    def run_stub(command, **_):
        commands.append(" ".join(command))
        reply = {"exit_code": 0, "stdout": "", "stderr": ""} | remaining.pop(0)
        return subprocess.CompletedProcess(command, reply["exit_code"], reply["stdout"], reply["stderr"])

    monkeypatch.setattr(base.subprocess, "run", run_stub)
    return commands


@pytest.fixture
def utc_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("utc_time_zone")
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "queued",
            JobState("queued", "Can Never Run: Insufficient amount of resource: ncpus (R: 99 A: 16 T: 16)"),
        ),
        ("held", JobState("queued", waits_for_start=True)),
        # It started 15 s before the reply, which reports 10 s as used.
        ("running", JobState("running", "", 120 * 3600 - 15)),
        (
            "finished finished_history",
            JobState(
                "ended",
                "Job run at Fri Jan 08 at 11:26 on (pbsserver:ncpus=1) and terminated by user@pbsserver",
            ),
        ),
        ("unknown_job", JobState("ended")),
        (
            "server_down",
            JobState("unknown", "Connection refused qstat: cannot connect to server pbsserver (errno=15010)"),
        ),
    ],
)
def test_pbs_query_parses_recorded_replies(monkeypatch, names, expected):
    replies = [PBS_REPLIES[name] for name in names.split()]
    commands = stub_clients(monkeypatch, *replies)
    monkeypatch.setattr(pbs.time, "time", lambda: replies[0]["time"])
    assert Pbs().query(replies[0]["command"].split()[-1]) == expected
    assert commands == [reply["command"] for reply in replies]


def test_pbs_submit_and_cancel_match_recorded_commands(monkeypatch):
    names = ("qsub_with_dependency", "qdel", "qdel_finished", "qsub_rejected")
    commands = stub_clients(monkeypatch, *(PBS_REPLIES[name] for name in names))
    worker_id = PBS_REPLIES["qsub"]["stdout"].strip()
    assert Pbs().submit(Path("job.sh"), Path(), Dependencies(started=(worker_id,)), {}) == "21.pbsserver"
    Pbs().cancel("22.pbsserver")
    Pbs().cancel("22.pbsserver")
    assert commands == [PBS_REPLIES[name]["command"] for name in names[:3]]
    with pytest.raises(SetupError, match="Unknown queue"):
        Pbs().submit(Path("job.sh"), Path(), Dependencies(), {})


def test_unrecognised_pbs_state_is_unknown(monkeypatch):
    stub_clients(
        monkeypatch, {"stdout": PBS_REPLIES["running"]["stdout"].replace("job_state = R", "job_state = M")}
    )
    assert Pbs().query("22.pbsserver") == JobState("unknown", "job_state=M")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"stdout": "EXPEDITING|1:00|None\n"}, "queued"),
        ({"stdout": "REQUEUE_HOLD|1:00|None\n"}, "queued"),
        ({"stdout": "OUT_OF_MEMORY|1:00|OutOfMemory\n"}, "ended"),
        ({"stdout": "A_FUTURE_STATE|1:00|None\n"}, "unknown"),
        ({"stdout": "Maintenance on Monday\n"}, "unknown"),
        ({"stdout": "Maintenance on Monday\nRUNNING|1:00|None\n"}, "running"),
        ({"exit_code": 1, "stderr": "slurm_load_jobs error: Socket timed out"}, "unknown"),
    ],
)
def test_only_terminal_slurm_states_read_as_ended(monkeypatch, reply, expected):
    stub_clients(monkeypatch, reply)
    assert Slurm().query("7").state == expected


@pytest.mark.parametrize(
    "directive", ["--clusters=north", "--clusters north", "--cluster=north", "-M north", "-Mnorth"]
)
def test_slurm_commands_address_the_cluster_of_the_job(monkeypatch, tmp_path, directive):
    (script := tmp_path / "job.sh").write_text(f"#SBATCH --cluster-constraint=x {directive}\n")
    replies = [{"stdout": "9;north\n"}, {"stdout": "CLUSTER: north\nRUNNING|1-00:00:05|None\n"}, {}, {}]
    commands = stub_clients(monkeypatch, *replies)
    after = Dependencies(started=("7;north", "8;south"), ended=("6;north",))
    job_id = Slurm().submit(script, tmp_path, after, {"SLURM_CLUSTERS": "south"})
    assert Slurm().query(job_id) == JobState("running", "", 86405)
    Slurm().set_dependencies(job_id, Dependencies(started=("10;north",)))
    Slurm().cancel(job_id)
    assert commands == [
        f"sbatch --parsable --dependency=after:7,afterany:6 {script}",
        "squeue --clusters=north --noheader --jobs=9 --states=all --format=%T|%L|%r",
        "scontrol --clusters=north update JobId=9 Dependency=after:10",
        "scancel --clusters=north 9",
    ]


def test_list_of_slurm_clusters_is_rejected(tmp_path):
    (script := tmp_path / "job.sh").write_text("#SBATCH --clusters=north,south\n")
    with pytest.raises(SetupError, match="Name one cluster"):
        Slurm().submit(script, tmp_path, Dependencies(), {})
