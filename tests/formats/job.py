"""A job with something for every table of a snapshot. It pauses in an out-of-memory's handler."""

import gc
import os
import threading

os.environ["NOGPU_DEVICES"] = "2"
os.environ["NOGPU_MIB"] = "1024"
os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "max_split_size_mb:64,roundup_power2_divisions:4"
import torch
from torch import nn

from probe import pause


class Episode:
    def __init__(self):
        self.itself = self
        self.frames = torch.empty(3 << 20, device="cuda")


def wait(ready):
    batch = torch.empty(1 << 20, device="cuda:1")
    ready.set()
    threading.Event().wait()
    return batch


def make_hook():
    captured = [torch.empty(1 << 18, device="cuda")]
    return lambda *_: captured and None


def small():
    return torch.empty(256, device="cuda")


gc.disable()
model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 16)).cuda()
model.register_forward_hook(make_hook())
optimizer = torch.optim.Adam(model.parameters())
model(torch.empty(64, 256, device="cuda")).sum().backward()
optimizer.step()
losses = [model(torch.empty(4096, 256, device="cuda")).sum() for _ in range(6)]
patients = {"secret-name": small(), "_secret": small(), ("secret", 7): small(), 86753091: small()}
visits = {"secret-name": [small()], "it's a\nsecret \x1b[2J": small()}
globals()["secret global"] = small()
staging = torch.empty(1 << 20, pin_memory=True)
Episode()
ready = threading.Event()
threading.Thread(target=wait, args=(ready,), name="loader", daemon=True).start()
ready.wait()
try:
    torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
except torch.cuda.OutOfMemoryError:
    pause()
