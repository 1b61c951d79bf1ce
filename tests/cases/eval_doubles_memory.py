"""Testing with gradients on doubles memory: the last loss keeps its graph in the next forward."""

import torch
from torch import nn

from probe import pause

counter = nn.Sequential(
    *[m for _ in range(8) for m in (nn.Linear(256, 256), nn.ReLU())], nn.Linear(256, 1)
).cuda()


def run_epoch(training):
    for index in range(3):
        patches = torch.randn(32768, 256, device="cuda")
        predicted = counter(patches)
        if not training and index == 2:
            assert torch.cuda.memory_allocated() > 1.8 * one_graph[0]
            drop = "sys._getframe(2).f_locals['loss'].detach_()"
            pause(owner=["run_epoch", "loss"], release=drop, finding="graph-retained")
        loss = predicted.square().mean()
        if training:
            one_graph.append(torch.cuda.memory_allocated())
            loss.backward()


one_graph = []
run_epoch(training=True)
run_epoch(training=False)
