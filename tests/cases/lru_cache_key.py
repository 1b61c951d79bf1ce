"""A memoised helper takes the model as its argument, so every model lives on as a cache key."""

import functools

import torch
from torch import nn

from probe import pause


@functools.lru_cache(maxsize=32)
def count_parameters(net):
    return sum(p.numel() for p in net.parameters())


def trial(width):
    return count_parameters(nn.Linear(4096, width, bias=False, device="cuda"))


sizes = [trial(width) for width in (2048, 4096, 6144, 8192)]
torch.cuda.empty_cache()
pause(owner=["count_parameters"], release="count_parameters.cache_clear()", finding="container")
