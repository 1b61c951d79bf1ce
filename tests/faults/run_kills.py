"""run_kills.py KILLS: SIGKILLs each of the processes of `gpumem run` at that many random moments.

The job must go on and end as it would have, every file must be whole and right, and no process may
be left. A kill that comes after its process has ended is not counted.
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter

from rig import NEWEST, gpumem_json
from run_rig import Run, is_running, small_job, wait_until

# For each line, a fork that fails once and then waits to be told to check itself.
JOB = """
import os, sys, torch

def work():
    hoard = [torch.empty(50 << 20, dtype=torch.uint8, device="cuda") for _ in range(8)]
    try:
        torch.empty(1 << 40, device="cuda")
    except torch.cuda.OutOfMemoryError:
        print(os.getpid(), flush=True)
    os.read(0, 1)
    hoard.pop()
    os._exit(42 if torch.cuda.memory_allocated() == 350 << 20 else 1)

while os.read(0, 1):
    child = os.fork() or work()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
ROUNDS_IN_A_RUN = 200  # fewer than the files that a run may write


def kill(pid):
    with contextlib.suppress(ProcessLookupError):
        if is_running(pid):
            os.kill(pid, signal.SIGKILL)
            return True
    return False


def torch_round(run, victim, delay):
    """Return (the victim was killed, the job was harmed, a file was saved, seconds).

    The victim is killed `delay` seconds after it is first seen, or never if that is None.
    """
    run.send()
    pid = int(run.read())

    def over():
        return not run.processes("gpumem-copy") and not run.processes("gpumem-engine")

    found = wait_until(lambda: run.processes(victim) or run.files(pid), victim, pause=0.003)[0]
    start = time.monotonic()
    if delay is not None:
        time.sleep(delay)
    killed = delay is not None and isinstance(found, int) and kill(found)
    wait_until(lambda: not isinstance(found, int) or not is_running(found), "its end")
    life = time.monotonic() - start
    run.send()
    harmed = run.read() != "42"
    wait_until(over, "the capture to end")
    for file in run.files(pid):
        findings = gpumem_json("explain", "--snapshot", file)["findings"]
        assert ("work().hoard[*]", 400 << 20) in [(f["owner"], f["bytes"]) for f in findings]
    return killed, harmed, bool(run.files(pid)), life


def kill_in_captures(victims, kills):
    counts = {victim: Counter() for victim in victims}
    while any(count["kills"] < kills for count in counts.values()):
        with (
            tempfile.TemporaryDirectory() as folder,
            Run(folder, NEWEST.python, "-c", JOB, env=NEWEST.env(nogpu=True)) as run,
        ):
            life = torch_round(run, "gpumem-engine", None)[3]
            for _ in range(ROUNDS_IN_A_RUN):
                victim = min(victims, key=lambda name: counts[name]["kills"])
                if counts[victim]["kills"] == kills:
                    break
                killed, harmed, saved, took = torch_round(run, victim, random.uniform(0, life))
                counts[victim].update(kills=killed, harmed=harmed, saved=killed and saved)
                life = life * 1.05 if killed else min(life, took) * 0.9
            assert torch_round(run, "gpumem-engine", None)[1:3] == (False, True)
            run.process.stdin.close()
            assert run.wait() == 0
            wait_until(lambda: not run.processes(), "the run's processes to end")
    return counts


def small_round(victim, delay):
    """Each takes a `run` of its own, so the job is one that starts at once."""
    script = 'echo ready; "$0"; echo $?'
    with (
        tempfile.TemporaryDirectory() as folder,
        Run(folder, "sh", "-c", script, small_job(), env=NEWEST.env(nogpu=True)) as run,
    ):
        assert run.read() == "ready"
        (collector,) = wait_until(lambda: run.processes("gpumem-collect"), "the collector")
        start = time.monotonic()
        run.send("\n\n")
        if delay is None:
            wait_until(lambda: len(run.files()) == 3, "three files")
        else:
            time.sleep(delay)
            assert kill(run.pid if victim == "gpumem run" else collector)
        life = time.monotonic() - start
        run.process.stdin.close()
        harmed = run.process.stdout.read().split() != ["caught"] * 3 + ["42"]
        assert run.wait() == (
            -signal.SIGKILL if delay is not None and victim == "gpumem run" else 0
        )
        wait_until(lambda: not run.processes(), "the run's processes to end")
        for file in run.files():
            (block,) = gpumem_json("blocks", "--snapshot", file)["blocks"]
            assert block["size"] == 100 << 20
        return harmed, len(run.files()) == 3, life


def kill_in_runs(victim, kills):
    count = Counter()
    for done in range(kills):
        if done % 20 == 0:
            life = small_round(victim, None)[2]
        harmed, saved, _ = small_round(victim, random.uniform(0, life))
        count.update(kills=1, harmed=harmed, saved=saved)
    return count


def main(kills):
    counts = kill_in_captures(["gpumem-engine", "gpumem-copy"], kills)
    counts |= {victim: kill_in_runs(victim, kills) for victim in ("gpumem run", "gpumem-collect")}
    print(f"{'killed':15} {'kills':>6} {'jobs harmed':>12} {'saved all the same':>19}")
    for victim, count in counts.items():
        print(f"{victim:15} {count['kills']:6} {count['harmed']:12} {count['saved']:19}")
    sys.exit(any(count["harmed"] for count in counts.values()))


main(int(sys.argv[1]))
