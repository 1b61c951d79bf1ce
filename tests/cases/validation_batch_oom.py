"""Training on crops fits, but whole images overflow despite no_grad and empty_cache."""

import os

os.environ["NOGPU_MIB"] = "4096"
import torch
from torch import nn

from probe import pause


class Restorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.body = nn.Conv2d(3, 64, 1), nn.Conv2d(64, 3, 1)

    def forward(self, images):
        shallow = self.stem(images)
        return self.body(shallow * shallow.sigmoid())


restorer = Restorer().cuda()
for _ in range(3):
    restorer(torch.empty(8, 3, 128, 128, device="cuda")).mean().backward()
torch.cuda.empty_cache()
whole_images = torch.empty(32, 3, 512, 512, device="cuda")
try:
    with torch.no_grad():
        restorer(whole_images)
except torch.cuda.OutOfMemoryError:
    drop = "import traceback; traceback.clear_frames(sys.exc_info()[2])"
    pause(owner=["forward", "shallow"], release=drop, finding="transient-peak", request=2048 << 20)
else:
    raise SystemExit("expected an out-of-memory")
