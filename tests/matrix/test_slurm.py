"""Ranks under a real Slurm, whose daemons run in namespaces of their own with only loopback."""

import textwrap

from rig import GPUMEM, NEWEST, gpumem_json, run

CONFIGURATION = """
    ClusterName=test
    SlurmctldHost=localhost(127.0.0.1)
    SlurmUser=root
    AuthType=auth/munge
    AuthInfo=socket=/run/munge.socket
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    MpiDefault=none
    SelectType=select/cons_tres
    SlurmdParameters=config_overrides
    StateSaveLocation={folder}/state
    SlurmdSpoolDir=/run/spool
    SlurmctldPidFile={folder}/slurmctld.pid
    SlurmdPidFile={folder}/slurmd.pid
    MailProg=/bin/true
    NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 State=UNKNOWN
    PartitionName=all Nodes=ALL Default=YES State=UP
"""
# The daemons end with this script, which is the first process of its namespace. Their sockets are
# in a private /run, since a socket's path may have only 107 bytes.
CLUSTER = """
    mount -t tmpfs -o mode=755 none /run
    hostname localhost
    ip link set lo up
    ip address add 127.0.1.1/8 dev lo
    (umask 077 && head -c 1024 /dev/urandom >munge.key)
    munged --force --key-file="$PWD/munge.key" --socket=/run/munge.socket \\
        --pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
    slurmctld -D &
    slurmd -D &
    sbatch --wait --ntasks=3 --output=job.out job.sh
"""
RANK = """
import os, sys, torch

def fill(rank):
    hoard = [torch.empty(100 << 20, dtype=torch.uint8, device="cuda") for _ in range(rank + 1)]
    try:
        torch.empty(1 << 40, device="cuda")
    except RuntimeError:
        pass

if sys.argv[1] == "task":
    fill(int(os.environ["SLURM_PROCID"]))
else:
    for rank in range(3):
        if not os.fork():
            os.environ["CUDA_VISIBLE_DEVICES"] = str(rank)
            fill(rank)
            os._exit(0)
        os.wait()
"""


def submit(folder, command):
    """Return the rows of `summary` for the files that the batch job leaves."""
    (folder / "slurm.conf").write_text(textwrap.dedent(CONFIGURATION).format(folder=folder))
    (folder / "rank.py").write_text(RANK)
    words = command.format(run=f"{GPUMEM} run --out out -- {NEWEST.python} rank.py")
    (folder / "job.sh").write_text(f"#!/bin/sh\nexec {words}\n")
    env = NEWEST.env(nogpu=True) | {"SLURM_CONF": str(folder / "slurm.conf"), "NOGPU_DEVICES": "3"}
    namespaces = "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
    run("unshare", *namespaces, "sh", "-ec", CLUSTER, cwd=folder, env=env)
    assert (folder / "job.out").read_text().count("gpumem: saved") == 3
    return gpumem_json("summary", folder / "out")["ranks"]


def test_each_task_of_srun_has_its_rank(tmp_path):
    ranks = submit(tmp_path, "srun {run} task")
    assert [(row["rank"], row["local_rank"], row["allocated"]) for row in ranks] == [
        (rank, rank, (rank + 1) * 100 << 20) for rank in range(3)
    ]


def test_workers_of_a_batch_script_are_not_all_rank_0(tmp_path):
    ranks = submit(tmp_path, "{run} workers")
    assert [row["rank"] for row in ranks] == [None] * 3
    assert sorted(row["allocated"] for row in ranks) == [size * 100 << 20 for size in (1, 2, 3)]
