"""What a job can find out about itself, timed on request."""

import gc
import os
import sys
import time

import torch


def look():
    # isinstance() would run the __class__ of every lazy proxy, which flatters gpumem.
    tensors = [o for o in gc.get_objects() if issubclass(type(o), torch.Tensor) and o.is_cuda]
    return torch.cuda.memory_snapshot(), tensors


def memory(name):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(name))


def serve():
    """Answers `look` with its seconds, and `dump` with the memory that _dump_snapshot() adds."""
    print("TRUTH {}", flush=True)
    for line in sys.stdin:
        if line.strip() == "dump":
            before = memory("VmRSS")
            with open("/proc/self/clear_refs", "w") as peak:
                peak.write("5")
            torch.cuda.memory._dump_snapshot(os.devnull)
            print("ADDED", memory("VmHWM") - before, flush=True)
        else:
            start = time.perf_counter()
            look()
            print("TOOK", time.perf_counter() - start, flush=True)
