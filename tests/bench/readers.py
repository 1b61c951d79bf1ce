"""What `owners` takes from outside, beside what PyTorch's own listing takes from inside."""

import re
import time

from rig import NEWEST, Job, gpumem

ROUNDS = 5
JOB = """
    import gc, sys, time, torch

    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024)
    model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.empty(16, 8, 256, device="cuda")).sum().backward()
    optimizer.step()
    kept = [torch.empty(1, device="cuda") for _ in range(int(sys.argv[1]))]
    print("TRUTH {}", flush=True)

    def look():
        tensors = [o for o in gc.get_objects() if issubclass(type(o), torch.Tensor) and o.is_cuda]
        return len(torch.cuda.memory_snapshot()), len(tensors)

    for _ in sys.stdin:
        start = time.perf_counter()
        look()
        print("TOOK", time.perf_counter() - start, flush=True)
"""


def timed(*command):
    start = time.perf_counter()
    gpumem(*command)
    return time.perf_counter() - start


def measure(job):
    job.send()
    inside = float(job.expect("TOOK"))
    paused = re.search(r"paused +for ([\d.]+) ms", gpumem("doctor", "--pid", job.pid).stdout)
    return inside, timed("owners", "--pid", job.pid), float(paused[1]) / 1000


print(f"{'tensors':>9} {'inside':>9} {'owners':>9} {'ratio':>6} {'paused':>9}")
for count in (1_000, 100_000, 1_000_000):
    with Job(NEWEST, JOB, count) as job:
        inside, owners, paused = map(min, zip(*(measure(job) for _ in range(ROUNDS)), strict=True))
    print(f"{count:9,} {inside:7.3f} s {owners:7.3f} s {owners / inside:6.2f} {paused:7.3f} s")
