"""Asks about itself under a seccomp filter that refuses ptrace, and checks each answer."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import gpumem
import torch
from no_tracing import refuse_tracing

MIB = 1 << 20


def tensor(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except gpumem.Error as error:
        return str(error)
    raise AssertionError(f"{function.__name__} answered")


def holders(result):
    assert result.complete, result
    return sorted(holder.path for holder in result.holders)


refuse_tracing()
socket.setdefaulttimeout(30)
assert "mark()" in refusal(gpumem.diff)
assert gpumem.mark().allocated == 0
kept = [tensor(16) for _ in range(8)]
from_outside = subprocess.run(["gpumem", "owners", f"--pid={os.getpid()}"], capture_output=True)
assert from_outside.returncode == 3
descriptors = os.listdir("/proc/self/fd")

grown = gpumem.diff(max_growth="1MB")
assert (grown.status, grown.growth) == (1, torch.cuda.memory_allocated())
assert "since the mark" in str(grown)
assert [change.path for change in grown.changes] == ["kept[*]"]

# The JSON is made later, and is still of the moment of the call.
earlier = gpumem.summary()
alias = {"first": kept[0], "other": tensor(2)}
assert earlier.devices[0].allocated == 128 * MIB
assert gpumem.diff(earlier).growth == 2 * MIB

assert holders(gpumem.why(kept[1])) == ["kept[1]"]
assert holders(gpumem.why(kept[0])) == ["alias['first']", "kept[0]"]
assert holders(gpumem.why(alias)) == ["alias"]
assert "kept[2]" in holders(gpumem.why(kept[2][5:]))
assert gpumem.why("kept[3]").frees == 16 * MIB
assert "this list holds no GPU memory" in refusal(gpumem.why, [])
assert "no option --tpo" in refusal(gpumem.owners, tpo=1)

assert gpumem.explain().findings[0].owner == "kept[*]"
assert gpumem.explain(expect=["kept"]).findings == []
assert [block.size for block in gpumem.blocks(top=2).blocks] == [16 * MIB] * 2
saved = gpumem.save("now.gpumem")
assert saved.bytes == os.path.getsize("now.gpumem")
command = subprocess.run(["gpumem", "owners", "--snapshot=now.gpumem"], capture_output=True)
assert str(gpumem.owners()) == command.stdout.decode().rstrip("\n")
assert gpumem.diff(Path("now.gpumem")).growth == 0
gpumem.report("now.html")
assert Path("now.html").read_text().startswith("<!doctype html>")

# Another thread moves a tensor about and allocates, and a timer fires, while this one asks.
here, there, done = [tensor(4)], [], threading.Event()


def churn():
    while not done.is_set():
        there.append(here.pop())
        here.append(there.pop())
        tensor(1)


signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
with contextlib.ExitStack() as stack:
    thread = threading.Thread(target=churn)
    thread.start()
    stack.callback(thread.join)
    stack.callback(done.set)
    for _ in range(int(os.environ.get("ROUNDS", "3"))):
        (moving,) = (block for block in gpumem.blocks().blocks if block.size == 4 * MIB)
        assert moving.owner.startswith(("here[0]", "there[0]", "churn()")), moving
signal.setitimer(signal.ITIMER_REAL, 0)

assert os.listdir("/proc/self/fd") == descriptors
assert signal.pthread_sigmask(signal.SIG_BLOCK, ()) == set()
print("checked")
