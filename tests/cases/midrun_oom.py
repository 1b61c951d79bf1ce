"""A correct loop fails on its fifth validation image, but only after a large training batch."""

import os
from itertools import pairwise

os.environ["NOGPU_MIB"] = "2560"
import torch
from torch import nn

from probe import pause

TRAIN_BATCH = 32  # 8 passes: the segments that long-lived tensors end up pinning are then smaller
widths = (3, 512, 1024, 512, 12)
layers = [m for a, b in pairwise(widths) for m in (nn.Conv2d(a, b, 1), nn.ReLU())]
net = nn.Sequential(*layers[:-1], nn.PixelShuffle(2)).cuda()
optimizer = torch.optim.Adam(net.parameters())
net(torch.empty(TRAIN_BATCH, 3, 64, 64, device="cuda")).abs().mean().backward()
optimizer.step()
try:
    for side in (256, 320, 384, 448, 544, 384):
        with torch.no_grad():
            net(torch.empty(1, 3, side, side, device="cuda"))
except torch.cuda.OutOfMemoryError:
    assert side == 544
    pause(finding="fragmentation", request=1156 << 20)
else:
    raise SystemExit("expected an out-of-memory")
