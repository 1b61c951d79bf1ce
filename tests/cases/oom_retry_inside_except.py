"""A smaller retry inside the except block fails too: the first failure still owns its locals."""

import os

os.environ["NOGPU_MIB"] = "2048"
import torch

from probe import pause


def score(rows):
    similarities = torch.empty(rows, 1 << 18, device="cuda")
    return similarities.softmax(1).sum()


score(512)  # the smaller size fits when nothing else is held
torch.cuda.empty_cache()
try:
    score(1280)
except torch.cuda.OutOfMemoryError:
    try:
        score(512)
    except torch.cuda.OutOfMemoryError:
        drop = (
            "import traceback; traceback.clear_frames(sys.exc_info()[1].__context__.__traceback__)"
        )
        pause(owner=["score", "similarities"], release=drop, finding="traceback", request=512 << 20)
    else:
        raise SystemExit("expected an out-of-memory")
