"""How long `summary` takes over the files of 1,024 ranks, against reading those files once."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from rig import NEWEST, gpumem, gpumem_json
from snapshot_rig import edit, rich_job

RANKS, ODD, ROUNDS = 1024, 777, 5


def fill(folder):
    first = folder / "rank0.gpumem"
    with rich_job(NEWEST) as job:
        gpumem("save", first, "--pid", job.pid)
    for rank in reversed(range(RANKS)):
        file = shutil.copy(first, folder / f"rank{rank}.gpumem") if rank else first
        edit(
            file,
            f"""PRAGMA synchronous = OFF;
            UPDATE job SET host = 'node-{rank // 8}', pid = {rank + 100}, rank = {rank},
                local_rank = {rank % 8}, world_size = {RANKS}, visible_devices = '{rank % 8}';
            UPDATE devices SET peak_allocated = peak_allocated * {2 if rank == ODD else 1};""",
        )


def forget(folder):
    for file in folder.iterdir():
        with file.open("rb") as opened:
            os.fdatasync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    fill(folder)
    ranks = gpumem_json("summary", folder)["ranks"]
    assert len(ranks) == RANKS
    assert [rank["rank"] for rank in ranks if rank["odd"]] == [ODD]
    cold, warm, reading = [], [], []
    for _ in range(ROUNDS):
        forget(folder)
        cold.append(timed(lambda: gpumem("summary", folder)))
        reading.append(timed(lambda: [len(file.read_bytes()) for file in folder.iterdir()]))
        warm.append(timed(lambda: gpumem("summary", folder)))
    size = (folder / "rank0.gpumem").stat().st_size
    print(f"\nsummary of {RANKS:,} files of {size / 1024:.0f} KiB; the target is 5 s")
    print(f"  from the page cache  {min(warm):.2f} s")
    print(f"  from the disk        {min(cold):.2f} s")
    print(f"  reading them whole   {min(reading):.2f} s, a ratio of {min(warm) / min(reading):.1f}")
