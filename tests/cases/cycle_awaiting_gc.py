"""A finished rollout and its callback refer to each other, in the oldest generation."""

import gc

import torch

from probe import pause


class Rollout:
    def __init__(self):
        self.observations = torch.empty(64, 1 << 20, device="cuda")
        self.on_done = self.finish

    def finish(self):
        pass


rollout = Rollout()
gc.collect()  # stands for a long life: the survivors move to the oldest generation
del rollout
pause(owner=["observations"], release="gc.collect()", finding="garbage")
