"""Ground truth for a case: what PyTorch itself says, and what dropping the holder really frees."""

import gc
import json
import sys

import torch

torch.backends.cudnn.enabled = False  # the host-memory runtime has no cuDNN


def _allocated():
    return sum(torch.cuda.memory_allocated(d) for d in range(torch.cuda.device_count()))


def pause(owner=None, release=None, finding=None, request=None):
    """Print the truth as one JSON line, wait for a line on stdin, then print the bytes released.

    owner    words that the path of the guilty holder must contain, in order ("a|b": either)
    release  a statement, as text so that it holds no reference, that drops that holder
    finding  the kind of finding that explains the case
    request  the allocation that fails, in bytes, where the case is an out-of-memory

    If the line is "collect", it goes on to run the collector and print the bytes released in all.
    """
    segments = torch.cuda.memory_snapshot()
    truth = {"owner": owner, "finding": finding, "request": request, "segments": segments}
    print("TRUTH " + json.dumps(truth, default=str), flush=True)
    del segments, truth
    collect = sys.stdin.readline().strip() == "collect"
    collects = gc.isenabled()
    gc.disable()
    before = _allocated()
    if release:
        exec(release, vars(sys.modules["__main__"]), {"gc": gc, "sys": sys})
    print("RELEASED", before - _allocated(), flush=True)
    if collect:
        while gc.collect():
            pass
        print("COLLECTED", before - _allocated(), flush=True)
    if collects:
        gc.enable()
