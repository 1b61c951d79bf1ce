"""Jobs past the stated limits are refused, and are not read."""

import json
import os
import re
import struct
from pathlib import Path

from faults_rig import SHORT

from gdb_rig import Puppet
from rig import NEWEST, gpumem

TOO_MANY = 20_000_001
REFUSAL = "cuda:0 has 20,000,001 blocks, and gpumem reads at most 20,000,000"


def allocate(job, count, size):
    for start in range(0, count, 1_000_000):
        calls = f"range({min(count - start, 1_000_000)})"
        job.ask(f"all(torch._C._cuda_cudaCachingAllocator_raw_alloc({size}, 0) for _ in {calls})")


def cost_of_refusal(message, *target, env=None):
    """What `doctor` says that its walk took, in MiB, and for how long it paused the job.

    Where the walk was made on a copy, `read` also counts its rehearsals in the running job.
    """
    result = gpumem("doctor", "--json", *target, env=env, status=3)
    assert message in result.stderr
    facts = json.loads(result.stdout)["facts"]
    read = float(re.match(r"([\d.]+) MiB", facts.get("copied", facts["read"]))[1])
    assert read < 64, facts
    return f"{read} MiB read" + (f", paused {facts['paused']}" if "paused" in facts else "")


def claim_blocks(pid, real):
    """Changes the counters that have this as their current value and their peak."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    with Path(f"/proc/{pid}/mem").open("r+b", buffering=0) as memory:
        for ends in re.findall(r"^(\w+)-(\w+) .*\[heap\]$", maps, re.M):
            start, end = (int(text, 16) for text in ends)
            heap = os.pread(memory.fileno(), end - start, start)
            for found in re.finditer(re.escape(struct.pack("<2q", real, real)), heap):
                claim = struct.pack("<2q", TOO_MANY, TOO_MANY)
                os.pwrite(memory.fileno(), claim, start + found.start())


with Puppet(NEWEST, env={"NOGPU_MIB": "16384"}) as job:
    # Reading as far as either limit would take several times what cost_of_refusal allows.
    objects, limit = (2_000_000, 1_500_000) if SHORT else (232_000_000, 200_000_000)
    job.ask("take(1)")
    job.ask("globals().update(Item=type('Item', (), {'__slots__': ['part']}))")
    for _ in range(objects // 2_000_000):
        job.ask("__import__('gc').disable() or held.extend(Item() for _ in range(2_000_000))")
    env = os.environ | ({"GPUMEM_MAX_OBJECTS": str(limit)} if SHORT else {})
    cost = cost_of_refusal(f"at most {limit:,} objects", "--pid", job.pid, env=env)
    assert "1.0 MiB" in gpumem("blocks", "--pid", job.pid, env=env, status=3).stdout
    print(f"{objects:,} objects under a limit of {limit:,}: blocks without owners, {cost}")
    job.ask("reset()")

    if SHORT:
        # The counters are believed only if each block has a byte or more.
        allocate(job, 12347, 2048)
        claim_blocks(job.pid, 12347)
        gpumem("core", job.folder / "core", "--pid", job.pid)
        cost = cost_of_refusal(REFUSAL, "--core", job.folder / "core")
        print("a core that counts 20,000,001 blocks: refused,", cost)
    else:
        allocate(job, TOO_MANY, 512)
    cost = cost_of_refusal(REFUSAL, "--pid", job.pid)
    print(f"a job that {'counts' if SHORT else 'has'} 20,000,001 blocks: refused,", cost)
