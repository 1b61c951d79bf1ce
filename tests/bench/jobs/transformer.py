"""A 12-layer transformer with Adam, so many more tensors, and so many other objects."""

import sys

import torch
from inside import serve


class Record:
    def __init__(self, number):
        self.number = number


layer = torch.nn.TransformerEncoderLayer(256, 4, 1024)
model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False).cuda()
optimizer = torch.optim.Adam(model.parameters())
model(torch.empty(16, 8, 256, device="cuda")).sum().backward()
optimizer.step()
kept = [torch.empty(1, device="cuda") for _ in range(int(sys.argv[1]))]
records = [Record(i) if i % 2 else [i] for i in range(int(sys.argv[2]))]
serve()
