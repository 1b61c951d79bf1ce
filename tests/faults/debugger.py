"""Hostile names on their way through gdb, and gdb killed while its guard is at work."""

import os
import random
import select
import signal
import time
from pathlib import Path

from faults_rig import rounds

from gdb_rig import GDB, MIB, Gdb, Puppet, attach, wait_until
from rig import DEBUGGERS, NEWEST, gpumem

HOSTILE = "a'b\"\\\nshell touch pwned\nend\n@files\n$arg0 $(touch pwned) `touch pwned` %s \x1b[2J"
COMMANDS = "where", "blocks", "owners", "segments", "explain", "where --json"

SOURCE = f"""
import ctypes, mmap
HOSTILE = {HOSTILE!r}
with open(HOSTILE, "w+b") as file:
    file.truncate(1)
    mapped = mmap.mmap(file.fileno(), 1)
ctypes.CDLL(None).prctl(15, b'")\\n@sp 0 1\\nend')  # the thread's name, which gdb lists
threading.current_thread().name = HOSTILE

def grow():
    named[HOSTILE] = type(HOSTILE, (), {{}})()
    setattr(named[HOSTILE], HOSTILE, torch.empty(40 * MIB, dtype=torch.uint8, device="cuda"))
    take(40)

named = {{}}
grow.__code__ = grow.__code__.replace(co_filename=HOSTILE, co_name=HOSTILE, co_qualname=HOSTILE)
"""


def assert_is_text(output, job):
    assert "\x1b" not in output, output
    assert "\nshell touch" not in output, output
    assert not (job.folder / "pwned").exists()


def names(job, debugger):
    """As a key, an attribute, a class, a function, a thread, a source, a mapping and a core."""
    job.ask(f"exec({SOURCE!r}, globals())")
    core = job.folder / "core"
    with attach(job, debugger) as gdb:
        gdb(f"cd {job.folder}", "gpumem break-growth 60MiB")
        stop = gdb.stop_at(job, "grow()")
        stop = stop[stop.index("grew by") :]
        assert "shell touch pwned" in stop
        assert_is_text(stop, job)
        answers = [gdb(f"gpumem {command}") for command in COMMANDS]
        gdb(f"gpumem core {core}", "delete")
        gdb.go_on()
    job.expect("IDLE")
    for command, answer in zip(COMMANDS, answers, strict=True):
        assert "shell touch" in answer or command in ("segments", "explain"), (command, answer)
        assert_is_text(answer, job)
    assert gpumem("blocks", "--core", core).stdout == answers[1]

    # cuda-gdb itself cannot open a core by such a name.
    renamed = core.rename(job.folder / f"core {HOSTILE}") if debugger == GDB else core
    with Gdb(debugger, "-c", renamed, cwd=job.folder) as gdb:
        assert gdb("gpumem blocks") == answers[1]
        assert_is_text(gdb("gpumem doctor"), job)
    renamed.unlink()
    job.ask("(named.clear(), reset())")


def is_stopped(job):
    return "\nState:\tT" in Path(f"/proc/{job.pid}/status").read_text()


def kill_gdb(job):
    """The guard goes on counting, and signalling a stop that nobody waits for.

    Returns whether gdb, which stops threads with SIGSTOP, died with one on its way.
    """
    work = "answer(together(*[lambda: [take(1) for _ in range(500)]] * 4))"
    with attach(job) as gdb:
        gdb("gpumem break-growth 10MiB", "gpumem break-oom", "ignore 1 1000000")
        gdb.send("continue")
        gdb.read_until("Continuing")
        job.send(work)
        time.sleep(random.uniform(0, 0.05))
        os.kill(gdb.process.pid, signal.SIGKILL)
    wait_until(lambda: is_stopped(job) or select.select([job.process.stdout], [], [], 0)[0])
    stopped = is_stopped(job)
    job.process.send_signal(signal.SIGCONT)
    job.answer()
    job.expect("IDLE")
    used = job.ask("(take(50), overflow(), torch.cuda.memory_allocated(), reset())[1:3]")
    assert used == ("caught", 2050 * MIB)
    return stopped


random.seed(1)
with Puppet(NEWEST, env={"NOGPU_MIB": "8192"}) as job:
    debuggers = rounds([GDB], DEBUGGERS)
    for debugger in debuggers:
        names(job, debugger)
    print("hostile names stayed text in", ", ".join(debugger.name for debugger in debuggers))
    # The first failure loads a library, and a killed gdb leaves its own trap in the loader.
    job.ask("overflow()")
    count = rounds(1, 50)
    stopped = sum(kill_gdb(job) for _ in range(count))
    job.process.stdin.close()
    assert job.process.wait() == 0
    print(f"gdb killed {count} times with the guard armed: the job finished normally")
    print(f"{stopped} times gdb's own SIGSTOP had stopped it, until a SIGCONT")
