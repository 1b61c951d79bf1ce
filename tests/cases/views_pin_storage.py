"""Only each sequence's first token is kept, but each slice pins the whole activation."""

import torch
from torch import nn

from probe import pause

encoder = nn.Linear(64, 512).cuda()


@torch.no_grad()
def embed():
    hidden = encoder(torch.randn(32, 512, 64, device="cuda"))
    return hidden[:, 0].detach()


sentence_vectors = [embed() for _ in range(16)]
pause(owner=["sentence_vectors"], release="sentence_vectors.clear()", finding="view-pins-storage")
