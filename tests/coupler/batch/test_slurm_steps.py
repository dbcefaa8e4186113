"""srun steps, exported variables and the launcher trial under a real Slurm that schedules memory."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from coupler.batch.schedulers import Dependencies, Slurm
from coupler.batch.submit import submit_jobs
from coupler.oceans.nemo.launcher_check import check_launcher
from coupler.rundir.directory import RunDirectory
from coupler.rundir.run_yaml import read_settings
from seamline.errors import SetupError
from tests.coupler.batch.barrier_steps import MEMBER_COUNT
from tests.coupler.oceans.nemo.directories import write_program
from tests.helpers.cli import ROOT, make_run, wait_until

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.xdist_group("slurm"),
    pytest.mark.usefixtures("slurm_environment"),
]


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("separate", "--mem=2G"),
        ("separate", "--mem-per-cpu=200M"),
        ("separate", "--mem=2G --nodes=2 --partition=both"),  # 5 CPUs on one node, and 1 on the other
        ("single", "--mem=2G"),
        ("heterogeneous", "--mem=2G"),
    ],
)
def test_members_steps_run_concurrently(slurm, tmp_path, layout, options):
    supervisor_stub = write_program(
        tmp_path / "supervisor",
        f"#!/bin/sh\nPYTHONPATH={ROOT} exec {sys.executable} -m tests.coupler.batch.barrier_steps srun\n",
    )
    batch = {
        "layout": layout,
        "ocean": {"python": supervisor_stub, "options": options},
        "worker": {"python": "/bin/true", "options": options, "partition": "gpu", "cpus": 1},
    }
    ocean = {"model": "nemo", "folder": ".", "launcher": "srun"}
    run_directory = RunDirectory(make_run(tmp_path, members=MEMBER_COUNT, ocean=ocean, batch=batch))
    run_directory.jobs.parent.mkdir()
    jobs = submit_jobs(run_directory, read_settings(run_directory), [])
    wait_until(lambda: not slurm("squeue", "--noheader"))
    assert "exit codes: [0, 0, 0]" in jobs.get_log_path("ocean").read_text()


def test_launcher_check_validates_srun_options_without_queueing_a_job(slurm):
    jobs_before = slurm("squeue", "--noheader", "--states=all", "--format=%i")
    python = Path(sys.executable)
    check_launcher(["srun", "--mpi=pmix", "--exact"], python)
    for options, message in [
        ("--exactly", "rejects the options"),
        ("--mpi=pmix exact", "rejects the options"),
        ("--mpi=pmi9", "pmi9"),
    ]:
        with pytest.raises(SetupError, match=message):
            check_launcher(["srun", *options.split()], python)
    assert set(slurm("squeue", "--noheader", "--states=all", "--format=%i").split()) <= set(
        jobs_before.split()
    )


def test_launcher_check_starts_mpi_ranks_inside_a_job(slurm, tmp_path):
    pytest.importorskip("mpi4py")
    script = """
import sys
from coupler.oceans.nemo.launcher_check import check_launcher
for plugin in ("pmix", "none"):
    try:
        check_launcher(["srun", f"--mpi={plugin}"], sys.executable)
        print(plugin, "passed")
    except Exception as error:
        print(error)
"""
    command = shlex.join(
        ["env", f"PYTHONPATH={ROOT}", "OMPI_MCA_btl=self,vader", sys.executable, "-c", script]
    )
    slurm("sbatch", "--ntasks=2", "--mem=1G", f"--chdir={tmp_path}", "--output=output", f"--wrap={command}")
    wait_until(lambda: not slurm("squeue", "--noheader"))
    output = (tmp_path / "output").read_text()
    assert "pmix passed" in output
    assert "'srun --mpi=none' could not start two ranks" in output


def test_exported_variables_override_no_directive_query_or_cancellation(slurm, monkeypatch, tmp_path):
    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH --hold -p gpu --time=7\ntrue\n")
    exported = {
        "SBATCH_PARTITION": "cpu",
        "SBATCH_TIMELIMIT": "1",
        "SBATCH_ARRAY_INX": "1-3",
        "SBATCH_ACCOUNT": "climate",  # the script sets none, so it applies
        "SQUEUE_PARTITION": "cpu",
        "SQUEUE_NAMES": "other",
        "SCANCEL_STATE": "RUNNING",
    }
    with monkeypatch.context() as patch:
        for name, value in exported.items():
            patch.setenv(name, value)
        job_id = Slurm().submit(script, tmp_path, Dependencies(), os.environ)
        assert Slurm().query(job_id).state == "queued"
        Slurm().cancel(job_id)
        assert Slurm().query(job_id).reason == "CANCELLED"
    assert (
        slurm("squeue", "-h", "--states=all", f"--jobs={job_id}", "--format=%i %P %l %a")
        == f"{job_id} gpu 7:00 climate"
    )
