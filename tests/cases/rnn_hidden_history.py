"""A streaming recurrent model never detaches its hidden state, which links to every past step."""

import torch
from torch import nn

from probe import pause


class Listener:
    def __init__(self):
        self.cell = nn.RNNCell(128, 512).cuda()
        self.hidden = torch.zeros(64, 512, device="cuda")

    def feed(self, frame):
        self.hidden = self.cell(frame, self.hidden)


listener = Listener()
for _ in range(2000):
    listener.feed(torch.randn(64, 128, device="cuda"))
pause(owner=["listener", "hidden"], release="listener.hidden = None", finding="graph-retained")
