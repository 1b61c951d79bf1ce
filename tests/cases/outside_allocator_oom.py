"""A small job fails on a big card, most of which something outside the allocator has taken."""

import os

os.environ.update(NOGPU_MIB="16384", NOGPU_OUTSIDE_MIB="15600")
import torch
from torch import nn

from probe import pause

model = nn.Linear(4096, 16384, bias=False, device="cuda")
try:
    model(torch.empty(12288, 4096, device="cuda"))
except torch.cuda.OutOfMemoryError:
    pause(finding="outside-allocator", request=768 << 20)
else:
    raise SystemExit("expected an out-of-memory")
