"""The size of a saved snapshot, and what saving, loading and comparing take beside `owners`."""

import os
import time

from rig import NEWEST, Job, gpumem

ROUNDS = int(os.environ.get("GPUMEM_ROUNDS", "3"))
JOB = """
    import sys, torch

    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024)
    model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.empty(16, 8, 256, device="cuda")).sum().backward()
    optimizer.step()
    loss = model(torch.empty(16, 8, 256, device="cuda")).sum()
    kept = [torch.empty(1, device="cuda") for _ in range(int(sys.argv[1]))]
    print("TRUTH {}", flush=True)
    sys.stdin.read()
"""


def timed(*command):
    start = time.perf_counter()
    gpumem(*command)
    return time.perf_counter() - start


def measure(job, file):
    return (
        timed("owners", "--pid", job.pid),
        timed("save", file, "--pid", job.pid),
        timed("owners", "--snapshot", file),
        timed("diff", file, file),
    )


print(f"{'tensors':>9} {'file':>10} {'owners':>9}   times that: save  owners --snapshot  diff")
for count in (1_000, 100_000, 1_000_000):
    with Job(NEWEST, JOB, count) as job:
        file = job.folder / "job.gpumem"
        live, *rest = map(min, zip(*(measure(job, file) for _ in range(ROUNDS)), strict=True))
        save, load, diff = (seconds / live for seconds in rest)
        size = file.stat().st_size / 1e6
    print(f"{count:9,} {size:7.1f} MB {live:7.3f} s {save:18.1f} {load:18.1f} {diff:5.1f}")
