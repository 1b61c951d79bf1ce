"""A debugging hook was never removed, and a list in its closure gains an activation per call."""

import torch
from torch import nn

from probe import pause


def watch(layer):
    captured = []

    def record(module, inputs, output):
        captured.append(output.detach())

    return layer.register_forward_hook(record)


model = nn.Sequential(nn.Linear(256, 4096), nn.Tanh(), nn.Linear(4096, 8)).cuda()
handle = watch(model[1])
with torch.no_grad():
    for _ in range(20):
        model(torch.randn(1024, 256, device="cuda"))
pause(owner=["model", "_forward_hooks", "captured"], release="handle.remove()", finding="container")
