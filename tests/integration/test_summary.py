"""`summary` of what is not the native allocator's: pinned host memory, and cudaMallocAsync."""

from holders_rig import MIB
from rig import Job, gpumem, gpumem_json
from test_modes import PINNED

HIDDEN = "cached", "reserved", "peak_allocated", "peak_reserved", "segments", "retries", "ooms"


def test_pinned_memory_in_text_and_from_a_file(newest_forks, tmp_path):
    with newest_forks.job(PINNED) as job:
        text = gpumem("summary", "--pid", job.pid).stdout
        job.ask("save", tmp_path / "job.gpumem")
    assert text.endswith(
        "\npinned host memory  8.0 MiB allocated in 41 blocks, 1.0 MiB cached, 9.0 MiB reserved\n"
        "  4.0 KiB more is freed, but waits for a copy.\n"
    )
    assert gpumem("summary", "--snapshot", tmp_path / "job.gpumem").stdout == text


def test_what_cuda_malloc_async_hides_is_not_zero(newest, tmp_path):
    source = """
        import torch
        kept = torch.empty(5 << 20, device="cuda")
        print("TRUTH 0", flush=True)
        input()
    """
    file = tmp_path / "job.gpumem"
    with Job(newest, source, env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}) as job:
        answer = gpumem_json("summary", "--pid", job.pid)
        gpumem("save", file, "--pid", job.pid)
        samples = gpumem("timeline", "--pid", job.pid, "--csv", "--duration", "1ms").stdout
    device = answer["devices"][0]
    assert device["allocated"] == device["categories"]["tensor"] == 20 * MIB
    assert {key for key, value in device.items() if value is None} == set(HIDDEN)
    assert gpumem_json("summary", "--snapshot", file) == answer
    text = gpumem("summary", "--snapshot", file).stdout
    assert text.startswith("cuda:0  20.0 MiB allocated\n")
    assert "backend:cudaMallocAsync keeps its own cache" in text

    (rank,) = gpumem_json("summary", tmp_path)["ranks"]
    assert (rank["allocated"], rank["reserved"], rank["peak_allocated"]) == (20 * MIB, None, None)
    assert samples.splitlines()[1].split(",")[3:5] == [str(20 * MIB), ""]
