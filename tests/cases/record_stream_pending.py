"""Buffers lent to a slow side stream are freed, but cannot be reused until it catches up."""

import os

os.environ["NOGPU_EVENTS_PENDING"] = "1"
import torch

from probe import pause

transfers = torch.cuda.Stream()
shard = torch.empty(1 << 20, device="cuda")
for _ in range(16):
    gathered = shard.repeat(16)
    gathered.record_stream(transfers)
    del gathered
pause(
    finding="pending-free"
)  # nothing to release: these bytes have already left memory_allocated()
