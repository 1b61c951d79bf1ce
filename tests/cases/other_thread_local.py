"""A prefetch thread waits for a consumer that has stopped, with its staged batches in a local."""

import threading

import torch

from probe import pause

filled, consumed = threading.Event(), threading.Event()


def prefetch():
    staged = [torch.empty(8, 1 << 20, device="cuda") for _ in range(10)]
    filled.set()
    consumed.wait()
    return len(staged)


worker = threading.Thread(target=prefetch, name="prefetcher", daemon=True)
worker.start()
filled.wait()
pause(owner=["prefetch", "staged"], release="consumed.set(); worker.join()", finding="container")
