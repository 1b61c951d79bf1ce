"""Jobs in odd surroundings: without Python, in namespaces, on libraries that have been replaced."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from gdb_rig import GDB, Gdb
from holders_rig import MIB, assert_equals_snapshot, assert_nearly_all_owned, row_at
from rig import CASES, NEWEST, Job, gpumem, gpumem_json, run


def assert_reads_the_leak(pid, segments):
    blocks = gpumem_json("blocks", "--all", "--pid", pid)["blocks"]
    assert_equals_snapshot(blocks, segments)
    assert_nearly_all_owned(blocks)
    return row_at(gpumem_json("owners", "--pid", pid)["owners"], "trainer.val_losses[*]")["frees"]


def test_libraries_that_were_replaced_on_disk(tmp_path):
    """As `pip install --upgrade` does under a running job."""
    package = tmp_path / "torch"
    shutil.copytree(NEWEST.torch, package, copy_function=os.link)
    path = {"PYTHONPATH": f"{tmp_path}:{CASES}"}
    (tmp_path / "nvidia").symlink_to(NEWEST.torch.with_name("nvidia"))
    with Job(NEWEST, CASES / "loss_history.py", env=path) as job:
        for library in package.glob("lib/*.so"):
            library.unlink()
            shutil.copy("/bin/true", library)
        assert (
            f"{package}/lib/libc10_cuda.so (deleted)" in Path(f"/proc/{job.pid}/maps").read_text()
        )
        frees = assert_reads_the_leak(job.pid, job.truth["segments"])
        with Gdb(GDB, "-p", job.pid) as gdb:
            assert "trainer.val_losses[*]" in gdb("gpumem owners")
            assert "Will stop" in gdb("gpumem break-growth 1GB")
        assert frees == job.release() > 0


# PyTorch is at a path that only the job has, and the job is process 1.
CONTAINER = """
    import os, sys
    inside = 'mount --rbind "$1" "$2"; export PYTHONPATH="$2:$PYTHONPATH"; exec "$3" "$4"'
    namespaces = "--user --map-root-user --pid --fork --kill-child --mount-proc".split()
    os.execvp("unshare", ["unshare", *namespaces, "sh", "-ec", inside, "sh", *sys.argv[1:]])
"""
CONTAINED = """
import threading
def grow():
    return torch.cat([torch.ones(40 << 20, device="cuda") + 1] * 8)
input()
grow()
worker = threading.Thread(target=grow)
worker.start()
worker.join()
"""


def test_a_job_in_other_namespaces_is_read_from_the_host(tmp_path):
    hidden, script = tmp_path / "hidden", tmp_path / "contained.py"
    hidden.mkdir()
    script.write_text((CASES / "loss_history.py").read_text() + CONTAINED)
    with Job(NEWEST, CONTAINER, NEWEST.torch.parent, hidden, NEWEST.python, script) as job:
        pid = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
        assert f"{hidden}/torch/lib/libc10_cuda.so" in Path(f"/proc/{pid}/maps").read_text()
        assert not list(hidden.iterdir())
        frees = assert_reads_the_leak(pid, job.truth["segments"])
        assert gpumem_json("where", "--pid", pid)["threads"][0]["id"] == 1
        assert frees == job.release() > 0

        with Gdb(GDB, "-p", pid) as gdb:
            gdb("gpumem break-above 1GiB")
            job.send()
            for _ in ("the first thread", "another"):
                assert "contained.py" in gdb("continue")
                owners = gdb("gpumem blocks --min 100MiB")
                assert "<being allocated at contained.py:" in owners
                assert "<unseen holder>" not in owners


def test_libtorch_without_python(tmp_path):
    program, torch = tmp_path / "train", NEWEST.torch
    folders = [torch / "include", *torch.with_name("nvidia").glob("*/include")]
    run(
        *("c++", "-std=c++20", Path(__file__).with_name("libtorch_job.cpp"), "-o", program),
        *(f"-I{folder}" for folder in folders),
        *(f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib,--no-as-needed,--allow-shlib-undefined"),
        *("-ltorch_cpu", "-ltorch_cuda", "-lc10", "-lc10_cuda"),
        timeout=900,
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program], env=NEWEST.env(), **pipes) as job:
        allocated, weight = job.stdout.readline().split()
        result = gpumem("blocks", "--json", "--pid", job.pid)
    blocks = json.loads(result.stdout)["blocks"]
    assert "no CPython" in result.stderr
    assert sum(block["size"] for block in blocks) == int(allocated)
    (found,) = (block for block in blocks if block["address"] == weight)
    assert (found["dtype"], found["shape"]) == ("float32", [1024, 3072])
    saved = [block for block in blocks if block["category"] == "activation"]
    assert [block["size"] for block in saved] == [12 * MIB] * 5
    assert all("ExpBackward0" in block["owner"] for block in saved)


def test_the_pools_of_torch_compile():
    source = """
        import torch
        from probe import pause

        model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.ReLU()).cuda()
        compiled = torch.compile(model, backend="cudagraphs")
        for batch in (512, 512, 512, 1024, 1024, 1024):
            torch.compiler.cudagraph_mark_step_begin()
            model.zero_grad()
            output = compiled(torch.empty(batch, 512, device="cuda"))
            output.sum().backward()
        pause()
    """
    with Job(NEWEST, source) as job:
        blocks = gpumem_json("blocks", "--all", "--pid", job.pid)["blocks"]
        assert gpumem_json("explain", "--pid", job.pid)["findings"] == []
    assert any(segment["segment_pool_id"] != [0, 0] for segment in job.truth["segments"])
    assert_equals_snapshot(blocks, job.truth["segments"])
    assert_nearly_all_owned(blocks)
