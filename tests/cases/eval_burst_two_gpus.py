"""Training uses half of two GPUs; evaluation with gradients on holds two graphs and overflows."""

import os

os.environ.update(NOGPU_DEVICES="2", NOGPU_MIB="2048")
import torch
from torch import nn

from probe import pause


def build(device):
    return nn.Sequential(
        *[m for _ in range(18) for m in (nn.Linear(256, 256), nn.ReLU())], nn.Linear(256, 16)
    ).to(device)


def estimate_poses():
    return [net(torch.randn(65536, 256, device=f"cuda:{d}")) for d, net in enumerate(replicas)]


replicas = [build("cuda:0"), build("cuda:1")]
for _ in range(2):
    torch.autograd.backward([part.mean() for part in estimate_poses()])
try:
    for _ in range(4):
        heatmaps = estimate_poses()
except torch.cuda.OutOfMemoryError:
    pause(
        owner=["heatmaps"], release="heatmaps.clear()", finding="graph-retained", request=64 << 20
    )
else:
    raise SystemExit("expected an out-of-memory")
