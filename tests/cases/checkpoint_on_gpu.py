"""Resuming loads the checkpoint to the GPU and keeps it, so the weights are there twice."""

import io

import torch
from torch import nn

from probe import pause


def build():
    return nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(6)])


saved = io.BytesIO()
torch.save({"weights": build().state_dict(), "step": 4000}, saved)
saved.seek(0)
model = build().cuda()
checkpoint = torch.load(saved, map_location="cuda", weights_only=True)
model.load_state_dict(checkpoint["weights"])
saved.close()
pause(owner=["checkpoint"], release="checkpoint.clear()", finding="duplicate-weights")
