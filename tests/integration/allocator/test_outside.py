"""What `summary` shows of the card beyond PyTorch's allocator, in a job that has not failed."""

import shlex

import pytest

from rig import CARD, FRAMEWORKS, OTHER_CARD, Job, gpumem, gpumem_json, mock_nvidia_smi

MIB = 1 << 20
HEALTHY = """
    import os
    os.environ.update(NOGPU_MIB="4096", NOGPU_DEVICES="2")
    import torch
    from probe import pause
    weights = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    pause(request=torch.cuda.get_device_properties(0).total_memory)
"""


@pytest.fixture
def nvidia_smi(tmp_path):
    """Gives the environment in which nvidia-smi prints these rows, and leaves a file `asked`."""

    def install(*rows):
        text = "".join(row + "\n" for row in rows)
        return mock_nvidia_smi(tmp_path, f": >{tmp_path}/asked\nprintf %s {shlex.quote(text)}\n")

    return install


def card_of(summary):
    device = summary["devices"][0]
    return device["capacity"], device["driver_bytes"], device["others_bytes"]


def test_the_drivers_figures_are_shown_and_saved(newest_forks, nvidia_smi, tmp_path):
    saved, redacted = tmp_path / "saved.gpumem", tmp_path / "redacted.gpumem"
    with newest_forks.job(HEALTHY) as job:
        env = nvidia_smi(
            f"{CARD}, 77, 1500, /home/jane/server",
            f"{CARD}, {job.pid}, 600, python",
            f"{OTHER_CARD}, {job.pid}, 300, python",
        )
        gpumem("owners", "--pid", job.pid, env=env)
        assert not (tmp_path / "asked").exists()
        live = gpumem_json("summary", "--pid", job.pid, env=env)
        gpumem("save", saved, "--pid", job.pid, env=env)
    assert card_of(live) == (job.truth["request"], 600 * MIB, 1500 * MIB)
    assert [device["driver_bytes"] for device in live["devices"]] == [600 * MIB, 300 * MIB]
    assert [len(device["processes"]) for device in live["devices"]] == [1, 0]
    assert gpumem_json("summary", "--snapshot", saved) == live
    text = " ".join(gpumem("summary", "--snapshot", saved).stdout.split())
    assert "600.0 MiB this process, with 500.0 MiB outside PyTorch's allocator" in text
    assert "process 77 (/home/jane/server)" in text
    assert "cuda:1 PyTorch has reserved nothing, but nvidia-smi counts 300.0 MiB" in text
    gpumem("save", redacted, "--redact", "--snapshot", saved)
    assert b"jane" not in redacted.read_bytes()


def test_what_pytorch_reserves_after_the_pause_is_not_outside_it(newest_forks, tmp_path):
    grown = tmp_path / "grown"
    grows = f"""
    import signal
    def grow(*_):
        global more
        more = torch.empty(500 << 20, dtype=torch.uint8, device="cuda")
        open({str(grown)!r}, "w").close()
    signal.signal(signal.SIGUSR1, grow)"""
    with newest_forks.job(grows + HEALTHY) as job:
        env = mock_nvidia_smi(
            tmp_path,
            f"kill -USR1 {job.pid}\nuntil [ -e {grown} ]; do :; done\n"
            f"echo '{CARD}, {job.pid}, 600, python'\necho '{CARD}, 77, 1500, server'\n",
        )
        summary = gpumem_json("summary", "--pid", job.pid, env=env)
    assert summary["devices"][0]["reserved"] == 100 * MIB
    assert card_of(summary) == (job.truth["request"], None, 1500 * MIB)


def test_what_is_not_known_is_not_guessed(newest_forks, nvidia_smi, tmp_path):
    with newest_forks.job(HEALTHY) as job:
        capacity = job.truth["request"]
        for env in {"PATH": str(tmp_path / "nothing")}, nvidia_smi():
            summary = gpumem_json("summary", "--pid", job.pid, env=env)
            assert card_of(summary) == (capacity, None, None)
        # These are the host's pids, and either of the first two may be the job.
        env = nvidia_smi(f"{CARD}, 9000001, 600, a", f"{CARD}, 9000002, 900, b", f"{CARD}, 7, 9, c")
        summary = gpumem_json("summary", "--pid", job.pid, env=env)
    assert card_of(summary) == (capacity, None, 609 * MIB)
    assert summary["libraries"] == []


def test_libraries_are_known_by_their_files_and_nccl_by_its_group(tmp_path):
    """This release makes a group without starting NCCL, which needs a GPU."""
    library = tmp_path / "libnvinfer.so.10"
    library.write_bytes(bytes(4096))
    source = f"""
        import mmap, os, torch, torch.distributed as dist
        from probe import pause
        os.environ.update(NOGPU_MIB="4096", NCCL_SOCKET_IFNAME="lo")
        weights = torch.empty(1 << 20, device="cuda")
        with open({str(library)!r}, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        pause()
    """
    saved = tmp_path / "saved.gpumem"
    with Job(FRAMEWORKS, source) as job:
        gpumem("save", saved, "--pid", job.pid)
    assert gpumem_json("summary", "--snapshot", saved)["libraries"] == ["NCCL", "TensorRT"]
    assert "has loaded NCCL, TensorRT" in gpumem("summary", "--snapshot", saved).stdout


def test_memory_that_is_counted_but_not_on_the_card(newest_forks, nvidia_smi, tmp_path):
    saved = tmp_path / "saved.gpumem"
    with newest_forks.job(HEALTHY) as job:
        awake = gpumem("summary", "--pid", job.pid, env=nvidia_smi(f"{CARD}, {job.pid}, 100, a"))
        gpumem("save", saved, "--pid", job.pid, env=nvidia_smi(f"{CARD}, {job.pid}, 19, a"))
    assert "unmapped" not in awake.stdout
    assert gpumem_json("summary", "--snapshot", saved)["devices"][0]["unmapped"] == 80 * MIB
    for command in "summary", "owners":
        text = " ".join(gpumem(command, "--snapshot", saved).stdout.split())
        assert "At least 80.0 MiB of what PyTorch counts on cuda:0 is not on the card" in text
