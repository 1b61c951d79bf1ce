"""What gpumem takes from outside, beside what other ways of looking take."""

import ctypes
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BUILDS, CACHE, GPUMEM, NEWEST, Job, gpumem, run

ROUNDS = 5
PAGE, MIB = 4096, 1 << 20
HERE = Path(__file__).parent
NAMED = {build.name: build for build in BUILDS}
OLDER, WITH_TRANSFORMERS = NAMED["torch-2.5.1-py3.11"], NAMED["torch-2.10.0-py3.13"]


def start(build, script, *arguments):
    return Job(build, HERE / "jobs" / script, *arguments)


def peak_memory(*command):
    """A child starts out as large as its parent, so time(1) starts it."""
    return int(run("/usr/bin/time", "-f", "%M", *command).stderr.split()[-1]) << 10


def timed(*command):
    began = time.perf_counter()
    subprocess.run([*map(str, command)], capture_output=True, check=True)
    return time.perf_counter() - began


def least(*ways):
    """The minimum of each, over rounds in which they take turns."""
    return [
        min(times) for times in zip(*([way() for way in ways] for _ in range(ROUNDS)), strict=True)
    ]


def rereader(job, library):
    """Times one read of each page that `owners` reads, with neighbours joined up to 1 MiB."""
    log = gpumem("owners", "--pid", job.pid, env=os.environ | {"LD_PRELOAD": library}).stderr
    pages = set()
    for address, size in re.findall(r"^READ (\d+) (\d+)", log, re.MULTILINE):
        pages.update(range(int(address), int(address) + int(size), PAGE))
    ranges = []
    for page in sorted(pages):
        if ranges and ranges[-2] + ranges[-1] == page and ranges[-1] < MIB:
            ranges[-1] += PAGE
        else:
            ranges += [page, PAGE]
    vector, function = (ctypes.c_uint64 * len(ranges))(*ranges), ctypes.CDLL(library).reread

    def reread():
        began = time.perf_counter()
        function(job.pid, vector, ctypes.c_size_t(len(ranges) // 2))
        return time.perf_counter() - began

    return reread


def compare(name, job, library):
    def inside():
        job.send("look")
        return float(job.expect("TOOK"))

    def pause():
        facts = gpumem("doctor", "--pid", job.pid).stdout
        return float(re.search(r"paused +for ([\d.]+) ms", facts)[1]) / 1000

    owners = [GPUMEM, "owners", "--pid", job.pid]
    memory = peak_memory(*owners)
    job.send("dump")  # first, while the job has no freed memory to use again
    dump = int(job.expect("ADDED"))
    theirs, ours, paused, read = least(
        inside, lambda: timed(*owners), pause, rereader(job, library)
    )
    print(
        f"{name:34} {theirs:7.3f} {ours:7.3f} {ours / theirs:6.2f}"
        f" {read:7.3f} {paused:7.3f} {paused / read:6.1f} {dump // MIB:7} {memory // MIB:7}",
        flush=True,
    )
    return ours, memory


def against_owners(library):
    print(f"{'seconds and MiB':34}  inside  owners  ratio    read  paused  ratio    dump  owners")
    for build in (OLDER, NEWEST):
        results = {}
        sizes = [(1000, 0), (100_000, 0), (1_000_000, 0), (1000, 1_000_000), (1000, 10_000_000)]
        for tensors, objects in sizes:
            name = f"{objects:,} objects" if objects else f"{tensors:,} tensors"
            with start(build, "transformer.py", tensors, objects) as job:
                results[tensors, objects] = compare(f"{build.name[6:]} {name}", job, library)
        for what, small, large in (("tensors", *sizes[1:3]), ("objects", *sizes[3:])):
            slower, larger = (b / a for a, b in zip(results[small], results[large], strict=True))
            print(f"  ten times the {what}: {slower:.1f} times the time, {larger:.1f} the memory")
    with start(WITH_TRANSFORMERS, "trainer.py") as job:
        compare(f"{WITH_TRANSFORMERS.name[6:]} Trainer", job, library)


def against_other_tools(folder):
    with start(OLDER, "transformer.py", 1000, 0) as job:  # py-spy lags behind the newest Python
        spy, blocks = least(
            lambda: timed(CACHE / "tools" / "bin" / "py-spy", "dump", "--pid", job.pid),
            lambda: timed(GPUMEM, "blocks", "--no-owners", "--pid", job.pid),
        )
        print(f"py-spy dump {spy:.4f} s, blocks --no-owners {blocks:.4f} s: {blocks / spy:.2f}")
        core, program = folder / "core", Path(f"/proc/{job.pid}/exe").resolve()
        run(
            "gdb",
            "-nx",
            "-batch",
            "-iex",
            "set auto-solib-add off",
            "-p",
            job.pid,
            "-ex",
            f"gcore {core}",
        )
    gdb, owners = least(
        lambda: timed("gdb", "-nx", "-batch", program, core),
        lambda: timed(GPUMEM, "owners", "--core", core),
    )
    print(
        f"gdb opens a core in {gdb:.1f} s, owners --core {owners:.3f} s: {gdb / owners:.0f} times"
    )


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    run(
        "cc",
        "-O2",
        "-D_GNU_SOURCE",
        "-shared",
        "-fPIC",
        HERE / "reread.c",
        "-o",
        folder / "reread.so",
    )
    against_owners(str(folder / "reread.so"))
    against_other_tools(folder)
