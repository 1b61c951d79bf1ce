"""A generator was read once and set aside; its suspended frame keeps the whole data set."""

import torch

from probe import pause


def batches(size):
    shuffled = torch.empty(81920, 1024, device="cuda")
    for start in range(0, len(shuffled), size):
        yield shuffled[start : start + size].clone()


preview = batches(64)
sample = next(preview)
pause(owner=["preview", "shuffled"], release="preview.close()", finding="container")
