"""Validation losses are kept as tensors, so each keeps its whole autograd graph."""

import torch
from torch import nn

from probe import pause


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 10)).cuda()
        self.val_losses = []

    def validate(self):
        for _ in range(20):
            batch = torch.randn(256, 512, device="cuda")
            self.val_losses.append(self.model(batch).square().mean())


trainer = Trainer()
trainer.validate()
pause(
    owner=["trainer", "val_losses"], release="trainer.val_losses.clear()", finding="graph-retained"
)
