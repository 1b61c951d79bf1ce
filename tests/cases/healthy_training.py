"""An ordinary training loop with nothing wrong: weights, gradients, Adam moments and one batch."""

import torch
from torch import nn

from probe import pause

model = nn.Sequential(
    nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 4096), nn.GELU(), nn.Linear(4096, 10)
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
history, allocated = [], []
for step in range(20):
    batch = torch.randn(128, 1024, device="cuda")
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    history.append(loss.item())
    allocated.append(torch.cuda.memory_allocated())
assert max(allocated[10:]) <= max(allocated[:10])
pause()
