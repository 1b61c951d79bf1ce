"""A correct loop seems to fill the GPU in validation, then levels off: it is all cache."""

import torch
from torch import nn

from probe import pause

net = nn.Sequential(
    nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 12, 3, padding=1), nn.PixelShuffle(2)
).cuda()
optimizer = torch.optim.Adam(net.parameters())


def fit_patches(count):
    optimizer.zero_grad()
    error = net(torch.empty(count, 3, 128, 128, device="cuda")).abs().mean()
    error.backward()
    optimizer.step()
    return error.detach().cpu()


@torch.no_grad()
def upscale(side):
    return net(torch.empty(1, 3, side, side, device="cuda")).cpu()


reserved = []
for epoch in range(3):
    fit_patches(16)
    for side in (256, 384, 512, 640, 768, 512):
        upscale(side)
        reserved.append(torch.cuda.memory_reserved())
assert reserved[0] < reserved[5] == reserved[-1]  # climbs through the first validation, then stays
pause(finding="cache-not-leak")
