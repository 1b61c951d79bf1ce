"""Each request runs on a new stream, and cuBLAS keeps a workspace for every stream."""

import os

os.environ["TORCH_CUBLAS_WORKSPACE_CACHE"] = "1"  # the newest PyTorch keeps them only on request
import torch

from probe import pause

weight = torch.randn(256, 256, device="cuda")
for _ in range(24):
    with torch.cuda.stream(torch.cuda.Stream()):
        weight @ weight
torch.cuda.empty_cache()
pause(owner=["cuBLAS"], release="torch._C._cuda_clearCublasWorkspaces()", finding="workspace")
