"""A loop that runs on GPU 1 fails on GPU 0, with what it lacks cached but split up."""

import os
from itertools import pairwise

os.environ.update(NOGPU_DEVICES="2", NOGPU_MIB="11018")
import torch
from torch import nn

from probe import pause


def train(device):
    sizes = (2048, 7168, 4096, 7168, 1000)
    layers = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b, device=device), nn.ReLU())]
    net = nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(6):
        torch.cuda.empty_cache()
        loss = net(torch.empty(52, 1024, 2048, device=device)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        passes.append(device)
    return net


passes = []
trained = train("cuda:1")
# GPU 0 has less to give, as if it drove the display. PyTorch 2.16 runs this loop in less memory.
os.environ["NOGPU_OUTSIDE_MIB"] = "880" if torch.__version__ < (2, 16) else "2900"
try:
    train("cuda:0")
except torch.cuda.OutOfMemoryError:
    assert "cuda:0" in passes  # the first pass went through
    pause(finding="fragmentation", request=1456 << 20)
assert passes.count("cuda:0") < 6
