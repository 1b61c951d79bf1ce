"""What recording costs a job, against PyTorch's own recorder. Arguments name other builds."""

import json
import re
import statistics
import sys
from pathlib import Path

from record_rig import AGENT, preloading
from rig import NEWEST, Build, Job, run

JOB = Path(__file__).with_name("jobs") / "recorded.py"
HOOK = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"


def measure(build):
    (library,) = build.python.parents[1].glob("lib/*/site-packages/torch/lib/libc10_cuda.so")
    relocations = run("readelf", "--relocs", "--wide", library).stdout
    slot = re.search(rf"^(\w+) .*JUMP_SLOT.* {HOOK}", relocations, re.M)[1]
    with Job(build, JOB, library, slot, HOOK, AGENT, env=preloading(build), wait=False) as job:
        return json.loads(job.expect("TIMES", timeout=600))


for build in [Build(name) for name in sys.argv[1:]] or [NEWEST]:
    print(f"{build.name:<40}{'bare':>10}{'gpumem':>10}{'PyTorch':>10}  gpumem adds")
    for name, times in measure(build).items():
        bare, ours, theirs = (min(times[way]) * 1e6 for way in ("bare", "gpumem", "pytorch"))
        turns = zip(times["gpumem"], times["bare"], strict=True)
        median = statistics.median(ours / bare for ours, bare in turns)
        print(
            f"  {name + ', µs':<38}{bare:10.3f}{ours:10.3f}{theirs:10.3f}"
            f"  {ours / bare - 1:.1%} (in the median turn {median - 1:.1%}),"
            f" {(ours - bare) / (theirs - bare):.2f} of what PyTorch adds"
        )
