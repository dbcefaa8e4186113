"""A real Slurm of two nodes, in namespaces of its own that have only the loopback interface."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.coupler.batch.chains import RUN
from tests.helpers.cli import make_run, run_cli, wait_until

CLIENTS = ("sbatch", "squeue", "scancel", "scontrol", "sacct", "sinfo", "srun")
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool-%n
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd-%n.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/slurmd-%n.log
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,requeue_delay=0
ReturnToService=2
GresTypes=gpu
NodeName=cpu NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=16 RealMemory=16000
NodeName=gpu NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=16 RealMemory=16000 Gres=gpu:2
PartitionName=cpu Nodes=cpu Default=YES
PartitionName=gpu Nodes=gpu
PartitionName=both Nodes=cpu,gpu
"""
DAEMONS = """
hostname localhost && ip link set lo up && ip address add 127.0.0.2/8 dev lo
munged --foreground --force --socket=munge.socket --key-file=munge.key --pid-file=munge.pid --seed-file=seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D & slurmd -D -N cpu & slurmd -D -N gpu &
wait
"""


class Cluster:
    def __init__(self, environment):
        self.environment = environment

    def __call__(self, *command):
        result = subprocess.run(
            command, env=os.environ | self.environment, capture_output=True, text=True, check=True
        )
        return result.stdout.strip()


@pytest.fixture(scope="session")
def slurm():
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "munged", "ip", "unshare"))):
        pytest.skip("needs root, and Debian's slurm-wlm, munge and iproute2")
    with tempfile.TemporaryDirectory(prefix="slurm") as name:  # short, as a socket's path must be
        root = Path(name)
        (root / "slurm.conf").write_text(CONFIGURATION.format(root=root))
        (root / "gres.conf").write_text("NodeName=gpu Name=gpu File=/dev/null,/dev/zero\n")
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(os.urandom(64))
        environment = {"SLURM_CONF": str(root / "slurm.conf")}
        namespaces = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
        with (root / "daemons.log").open("w") as log:
            daemons = subprocess.Popen(
                [*namespaces, "bash", "-ec", DAEMONS],
                cwd=root,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
            )
        try:
            (root / "bin").mkdir()
            # A job is inside the namespace already, and cannot see the process that holds it.
            for client in CLIENTS:
                program, network = shlex.quote(shutil.which(client)), f"/proc/{daemons.pid}/ns/net"
                inside = f'[ "$(hostname)" = localhost ] && [ -n "$SLURMD_NODENAME" ] && exec {program} "$@"'
                (root / "bin" / client).write_text(
                    f'#!/bin/sh\n{inside}\nexec nsenter --net={network} {program} "$@"\n'
                )
                (root / "bin" / client).chmod(0o755)
            cluster = Cluster(environment | {"PATH": f"{root / 'bin'}:{os.environ['PATH']}"})
            wait_until(lambda: (root / "slurmctld.pid").exists(), 30)
            wait_until(
                lambda: (
                    cluster("sinfo", "--noheader", "--Node", "-p", "both", "--format=%t").split()
                    == ["idle", "idle"]
                ),
                60,
            )
            yield cluster
        finally:
            daemons.kill()
            daemons.wait()


@pytest.fixture
def slurm_environment(slurm, monkeypatch):
    """Direct the Slurm clients to the test cluster, and empty its queue afterwards."""
    for variable, value in slurm.environment.items():
        monkeypatch.setenv(variable, value)
    yield
    monkeypatch.undo()
    slurm("scancel", "--user=root")
    slurm("scontrol", "update", "PartitionName=cpu", "State=UP")
    wait_until(lambda: not slurm("squeue", "--noheader"))


@pytest.fixture(scope="session")
def local_run(tmp_path_factory):
    """The reference for chains of jobs: the same run without a scheduler."""
    run_directory = make_run(tmp_path_factory.mktemp("local"), **RUN)
    run_cli("run", run_directory)
    return run_directory
