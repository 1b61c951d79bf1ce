"""What the debugger costs a job. Alternatives take turns, so a ratio is of neighbours in time."""

import statistics
import time

from gdb_rig import GDB, Puppet, attach
from rig import GPUMEM, NEWEST, run

ROUNDS = 15
ATTACH_ROUNDS = 3

# The allocator's own entry points, without a tensor around the block: the least that Python can do.
TIMER = """
def seconds_each(count):
    from time import perf_counter
    take = torch._C._cuda_cudaCachingAllocator_raw_alloc
    free = torch._C._cuda_cudaCachingAllocator_raw_delete
    def once():
        start = perf_counter()
        for _ in range(count):
            free(take(512, 0))
        return (perf_counter() - start) / count
    return min(once() for _ in range(9))
"""
HOOK = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
WATCHES = {
    "bare": ([], 20000),
    "guard, 1 breakpoint": (["gpumem break-growth 1TB"], 20000),
    "guard, 8 breakpoints": (["gpumem break-growth 1TB"] * 8, 20000),
    "conditional breakpoint": ([f"break *'{HOOK}' if $rdx > 1e12"], 30),
}


def show(title, unit, scale, times):
    print(f"\n{title:<28}{unit:>10}  ratio to the first: median (least to most)")
    first = next(iter(times.values()))
    for name, values in times.items():
        ratios = [value / base for value, base in zip(values, first, strict=True)]
        print(
            f"  {name:<26}{statistics.median(values) * scale:10.3f}"
            f"  {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def allocations(job):
    job.ask(f"exec({TIMER!r}, globals())")
    times = {name: [] for name in WATCHES}
    with attach(job) as gdb:
        gdb("sharedlibrary libc10.so")
        for _ in range(ROUNDS):
            for name, (commands, count) in WATCHES.items():
                gdb("delete")
                gdb.play(job, "pass")  # the guard is taken out at the next stop
                if commands:
                    assert "point " in gdb(*commands)
                times[name].append(job.ask_under(gdb, f"seconds_each({count})"))
        gdb("delete")
        inside = [timed(gdb, "gpumem summary") for _ in range(ROUNDS)]
    show("allocation and free", "µs", 1e6, times)
    print(f"\n`gpumem summary` inside gdb takes {statistics.median(inside) * 1e3:.0f} ms")


def attaching(job):
    starts = {"gpumem gdb": (GPUMEM, "gdb"), "gdb": (GDB.path,)}
    times = {name: [] for name in starts}
    for _ in range(ATTACH_ROUNDS):
        for name, start in starts.items():
            times[name].append(timed(run, *start, "-nx", "-batch", "-p", job.pid))
    show("attach and detach", "s", 1, times)


with Puppet(NEWEST) as puppet:
    print(NEWEST.name)
    allocations(puppet)
    attaching(puppet)
