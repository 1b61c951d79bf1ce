"""Times the same work bare, with the preloaded agent and with PyTorch's recorder, in turns.

To be bare in the same process, it points the allocator's slot past the agent.
"""

import ctypes
import gc
import json
import random
import sys
from pathlib import Path
from time import perf_counter

import torch
from torch import nn

DEPTH, ROUNDS, PAIRS = 30, 60, 1000
library, offset, hook, agent = sys.argv[1:]
maps = Path("/proc/self/maps").read_text().splitlines()
base = next(int(line.split("-")[0], 16) for line in maps if line.endswith("/libc10_cuda.so"))
slot = ctypes.c_void_p.from_address(base + int(offset, 16))
take = torch._C._cuda_cudaCachingAllocator_raw_alloc
free = torch._C._cuda_cudaCachingAllocator_raw_delete


def switch_to(way):
    provider = ctypes.CDLL(agent if way == "gpumem" else str(Path(library).with_name("libc10.so")))
    slot.value = ctypes.cast(provider[hook], ctypes.c_void_p).value
    enabled = "all" if way == "pytorch" else None
    torch.cuda.memory._record_memory_history(enabled, stacks="python", max_entries=1 << 16)


def nested(depth, call):
    return nested(depth - 1, call) if depth else call()


def one_line():
    start = perf_counter()
    for _ in range(PAIRS):
        free(take(512, 0))
    return (perf_counter() - start) / PAIRS


def pair():
    free(take(512, 0))


def other_callers():
    """No frame but the module's is that of the allocation before."""
    start = perf_counter()
    for _ in range(PAIRS // 20):
        nested(DEPTH - 4, pair)
        nested(DEPTH - 4, pair)
    return (perf_counter() - start) / (PAIRS // 10)


torch.backends.cudnn.enabled = False
layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
model = nn.TransformerEncoder(layer, 12).cuda()
optimizer = torch.optim.Adam(model.parameters())
batch = torch.empty(2, 8, 64, device="cuda")


def step():
    start = perf_counter()
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
    return perf_counter() - start


WORK = {
    f"allocation and free at depth {DEPTH}": lambda: nested(DEPTH - 4, one_line),
    "the same, each from a new stack": other_callers,
    "step of a 12-layer transformer": step,
}
step()
gc.disable()
times = {}
for name, work in WORK.items():
    times[name] = {"bare": [], "gpumem": [], "pytorch": []}
    for _ in range(ROUNDS):
        for way in random.sample(list(times[name]), 3):
            switch_to(way)
            times[name][way].append(min(work() for _ in range(3)))
print("TIMES", json.dumps(times), flush=True)
