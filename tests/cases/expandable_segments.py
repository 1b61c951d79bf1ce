"""With expandable segments, a feature cache grows in one address range with unmapped holes."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

from probe import pause

feature_cache = {f"clip{n}": torch.empty(12 + n, 1 << 20, device="cuda") for n in range(12)}
for n in range(1, 12, 3):
    del feature_cache[f"clip{n}"]
torch.cuda.empty_cache()
assert sum(segment["is_expandable"] for segment in torch.cuda.memory_snapshot()) > 1
pause(owner=["feature_cache"], release="feature_cache.clear()", finding="container")
