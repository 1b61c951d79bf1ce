"""A callback list and a route table both hold a deleted engine; cutting one frees nothing."""

import torch

from probe import pause

shutdown_callbacks = []
routes = {}


class Engine:
    def __init__(self):
        self.pages = [torch.empty(8, 1 << 20, device="cuda") for _ in range(10)]
        shutdown_callbacks.append(self.close)
        routes["/generate"] = self.generate

    def close(self):
        pass

    def generate(self):
        pass


engine = Engine()
del engine
# Either holder is a true path, and a full answer gives both.
pause(
    owner=["shutdown_callbacks|routes"],
    release="shutdown_callbacks.clear(); routes.clear()",
    finding="container",
)
