"""Programs for `gpumem run`: PyTorch is imported once, and each one named is played in a fork.

For each it prints a line of JSON: the pid, the exit status, and what the scene has put in `told`.
"""

import contextlib
import ctypes
import json
import mmap
import os
import resource
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn

from run_rig import status_of, wait_until

MIB = 1 << 20
OutOfMemory = torch.cuda.OutOfMemoryError
libc = ctypes.CDLL(None, use_errno=True)
told = {}


def mib(size, device="cuda"):
    return torch.empty(int(size * MIB), dtype=torch.uint8, device=device)


def fail(size=2000):
    """Run out of memory, and catch it."""
    with contextlib.suppress(OutOfMemory):
        mib(size)
        raise AssertionError("it fitted")


def tell():
    os.write(telling, json.dumps(told).encode())


def leak():
    model, losses = nn.Linear(1024, 1024).cuda(), []
    try:
        while True:
            losses.append(model(mib(16).view(torch.float32).view(-1, 1024)).relu().sum())
    except OutOfMemory as error:
        told.update(error=str(error))
        raise


def temporaries():
    """Only a capture before the unwinding sees these."""
    torch.stack([mib(100, "cuda:1") for _ in range(7)])


class Greedy(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return mib(2000)


def in_backward():
    weight = nn.Parameter(torch.empty(1024, 1024, device="cuda"))
    Greedy.apply((weight @ weight).relu()).sum().backward()


def under_slurm():
    os.environ.update(SLURM_PROCID="5", SLURM_LOCALID="1", SLURM_STEP_NUM_TASKS="8")
    leak()


def kills_its_group():
    os.setpgid(0, 0)
    hoard = [mib(50) for _ in range(8)]
    fail()
    os.killpg(0, signal.SIGKILL)
    return hoard


def catches_hundreds():
    """Each differs from the one before, and the fatal one is of the same order as they are."""
    hoard = [mib(100) for _ in range(6)]
    for count in range(400):
        fail(400 + count % 37)
    hoard += [mib(100), mib(100)]
    mib(400)
    return hoard


def own_copy():
    mine = Path("/proc/self/environ").read_bytes()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            maps = Path(f"/proc/{pid}/maps")
            if (
                (status_of(pid) or [""])[0] == "gpumem-copy"
                and Path(f"/proc/{pid}/environ").read_bytes() == mine
                and f"mark-{os.getpid()}" in maps.read_text()
                and len(os.listdir(f"/proc/{pid}/fd")) == 3
            ):
                return int(pid)
    return None


def looks_for_traces():
    """What a job could notice. Its last copy is kept waiting, so there is time to look at it."""
    mark = libc.memfd_create(f"mark-{os.getpid()}".encode(), 0)
    os.ftruncate(mark, 4096)
    with open("/dev/zero", "rb") as zero:
        maps = [
            mmap.mmap(mark, 4096),
            mmap.mmap(zero.fileno(), 4096, mmap.MAP_PRIVATE, mmap.PROT_READ),
        ]
    heard = []
    wakeup, woken = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    signal.set_wakeup_fd(wakeup.fileno())
    for number in (signal.SIGCHLD, signal.SIGUSR1):
        signal.signal(number, lambda number, _: heard.append(number))
    note_fork = ctypes.CFUNCTYPE(None)(lambda: heard.append("fork"))
    getattr(libc, "__register_atfork")(note_fork, note_fork, None, None)
    mib(1)
    reading, writing = os.pipe2(os.O_NONBLOCK)
    before = os.listdir("/proc/self/fd"), signal.pthread_sigmask(signal.SIG_BLOCK, [])
    for _ in range(4):
        fail()
    told["unchanged"] = before == (
        os.listdir("/proc/self/fd"),
        signal.pthread_sigmask(signal.SIG_BLOCK, []),
    )
    os.close(writing)
    told["pipe_closed"] = os.read(reading, 1) == b""
    everyone = 0x40000000  # __WALL
    told["wait"] = [libc.waitpid(-1, None, os.WNOHANG | everyone), ctypes.get_errno()]

    def inspect():
        with contextlib.suppress(OSError):
            if copy := own_copy():
                folder = Path(f"/proc/{copy}")
                os.kill(copy, signal.SIGUSR1)
                os.kill(copy, signal.SIGTERM)
                return {
                    "files": sorted(os.readlink(f).split(":")[0][-4:] for f in folder.glob("fd/*")),
                    "device": "/dev/zero\n" in (folder / "maps").read_text(),
                    "score": int((folder / "oom_score_adj").read_text()),
                }
        return None

    told["copy"] = wait_until(inspect, "a copy")
    told["device"] = "/dev/zero\n" in Path("/proc/self/maps").read_text()
    with contextlib.suppress(BlockingIOError):
        heard += woken.recv(64)
    told["heard"] = heard
    return maps


def cannot_fork():
    mib(1)
    resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
    fail()


def has_no_descriptor_left():
    hoard = [mib(50) for _ in range(8)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    with contextlib.suppress(OSError):
        while True:
            os.dup(0)
    fail()
    return hoard


def keeps_memory_from_forks():
    """As a driver does with pinned memory, OpenSSL with a seed, and RDMA with the heap."""
    hoard = [mib(50) for _ in range(8)]
    pinned, seed = (mmap.mmap(-1, 4096, mmap.MAP_PRIVATE) for _ in range(2))
    pinned.madvise(mmap.MADV_DONTFORK)
    seed.madvise(18)  # MADV_WIPEONFORK
    fail()
    libc.sbrk.restype = ctypes.c_long
    page = (libc.sbrk(4 * 4096) | 4095) + 1
    assert libc.madvise(ctypes.c_long(page), 4096, mmap.MADV_DONTFORK) == 0
    fail()
    return hoard


def other_threads_allocate():
    def churn():
        while not done.is_set():
            [mib(size, "cuda:1") for size in (0.001, 0.5, 3, 30)]

    hoard, done = [mib(50) for _ in range(8)], threading.Event()
    threads = [threading.Thread(target=churn) for _ in range(3)]
    for thread in threads:
        thread.start()
    wait_until(lambda: torch.cuda.memory_reserved(1), "the threads")
    fail()
    done.set()
    for thread in threads:
        thread.join()
    return hoard


def switches_caching_off():
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    mib(1)
    tell()
    libc.exit(0)


def healthy_training():
    layers = [m for _ in range(40) for m in (nn.Linear(1024, 1024, device="cuda"), nn.ReLU())]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(4):
        model(mib(8).view(torch.float32).view(-1, 1024)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def loads_a_model_and_ends():
    widths = [1024] * 40 + [32768] * 8
    return nn.Sequential(*(nn.Linear(1024, width, device="cuda") for width in widths))


def loads_data_and_works():
    data = [mib(10) for _ in range(40)]
    for _ in range(200):
        mib(300)
    return data


def large_transients():
    for _ in range(5):
        chunks = [mib(5) for _ in range(100)]
        del chunks


def leaks_from_the_start():
    kept = []
    for _ in range(70):
        mib(300)
        kept.append(mib(10))
    return kept


def concatenates():
    gathered = mib(1)
    for _ in range(70):
        gathered = torch.cat([gathered, mib(5)])


def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(50):
            mib(300)
        time.sleep(0.01)


def grows_later():
    """One tensor, which no finding blames, once start-up is over."""
    global data, late
    data = [mib(10) for _ in range(40)]
    for _ in range(8):
        work(0.2)
    late = mib(150)
    for _ in range(8):
        work(0.2)


def play(name):
    global telling
    hearing, telling = os.pipe()
    child = os.fork()
    if not child:
        status = 0
        try:
            globals()[name]()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            status = 1
        tell()
        os._exit(status)
    os.close(telling)
    with open(hearing) as heard:
        answer = json.loads(heard.read() or "{}")
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(json.dumps([child, status, answer]), flush=True)


for scene in sys.argv[1:]:
    play(scene)
