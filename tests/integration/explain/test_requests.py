"""Requests and failures: would the cache serve it, and where was all of the card?"""

import json
import os
import random
import re
import textwrap

import pytest

from gdb_rig import Puppet, attach
from holders_rig import MIB
from rig import CARD, CASES, OTHER_CARD, Job, gpumem, gpumem_json, mock_nvidia_smi

pytestmark = pytest.mark.per_torch

# Serves random requests itself, and then the one that it is given: did that take a new segment?
HISTORY = """
    import os, random, sys, torch
    from probe import pause
    os.environ["NOGPU_EVENTS_PENDING"] = "1"
    torch.cuda.memory._set_allocator_settings({settings!r})

    def take(size, stream):
        with torch.cuda.stream(streams[stream]):
            live.append(torch.empty(size, dtype=torch.uint8, device="cuda"))

    chance, live = random.Random({seed!r}), []
    streams = [torch.cuda.default_stream(), torch.cuda.Stream()]
    while True:
        for _ in range(12):
            if len(live) < chance.randrange(30):
                take(int(2 ** chance.uniform(12, 27)), chance.randrange(2))
            elif live:
                tensor = live.pop(chance.randrange(len(live)))
                if chance.random() < 0.1:
                    tensor.record_stream(streams[1])
                del tensor
        if chance.random() < 0.3:
            torch.cuda.empty_cache()
        pause(owner=[stream.cuda_stream for stream in streams])
        before = torch.cuda.memory_reserved()
        take(*map(int, sys.stdin.readline().split()))
        print("GREW", torch.cuda.memory_reserved() - before, flush=True)
"""


@pytest.mark.parametrize(
    "settings",
    [
        "",
        pytest.param("expandable_segments:True", marks=pytest.mark.needs("expandable segments")),
        "max_split_size_mb:24,roundup_power2_divisions:4",
        pytest.param(
            "large_segment_size_mb:32,max_split_size_mb:40,max_non_split_rounding_mb:64,"
            "roundup_power2_divisions:[2:8,16:2,>:4],garbage_collection_threshold:0.9",
            marks=pytest.mark.needs("segment size"),
        ),
    ],
)
def test_a_request_fares_as_explain_says(forks, settings):
    seed = f"{forks.build.name} {settings}"
    chance, outcomes = random.Random(seed), set()
    with forks.job(HISTORY.format(settings=settings, seed=seed)) as job:
        assert job.ask("doctor")["facts"]["settings"] == "read from the allocator"
        for _ in range(int(os.environ.get("GPUMEM_REQUESTS", "25"))):
            blocks = [block for segment in job.truth["segments"] for block in segment["blocks"]]
            idle = [block["size"] for block in blocks if block["state"] != "active_allocated"]
            # Just either side of a block's size is where a rule would be wrong.
            size = max(chance.choice([*idle, MIB, 10 * MIB]) + chance.choice([-511, 0, 1]), 1)
            size = size if chance.random() < 0.6 else int(2 ** chance.uniform(8, 28))
            stream = chance.randrange(2)
            request = job.ask("explain", size, "--stream", job.truth["owner"][stream])["request"]
            job.job.release()
            job.job.send(f"{size} {stream}")
            grew = int(job.job.expect("GREW"))
            assert request["from_cache"] == (grew == 0), request
            if grew:
                assert sum(request["unusable"].values()) == sum(idle)
                assert request["segment"] == grew or (
                    "expandable" in settings and request["segment"] > grew
                )
            outcomes.add(request["from_cache"])
            job.wait()
    assert outcomes == {True, False}


CLUTTER = """
side = torch.cuda.Stream(1)
def mib(size): return torch.empty(size << 20, dtype=torch.uint8, device="cuda:1")
mib(300); pin = mib(12)
with torch.cuda.stream(side): mib(100); other = mib(20)
tiny = torch.empty(1, device="cuda:1")
"""


def test_the_card_at_a_stop_is_as_the_exception_then_says(build, tmp_path):
    card = {"NOGPU_DEVICES": "2", "NOGPU_MIB": "1000", "NOGPU_OUTSIDE_MIB": "300"}
    with Puppet(build, env=card) as job, attach(job) as gdb:
        assert gdb.play(job, f"exec({CLUTTER!r}, globals())") == []
        gdb("gpumem break-oom")
        catch = "try: mib(400)\nexcept RuntimeError as error: answer(str(error))"
        gdb.stop_at(job, f"exec({catch!r}, globals())")
        answer = json.loads(gdb("gpumem explain --json"))
        text = gdb("gpumem explain 400MiB")
        gdb.go_on()
        message = job.answer()

    oom = answer["oom"]
    free = oom["free"] // MIB
    assert re.search(
        rf"1000\.00 MiB (of which|total capacity;.*;) {free}\.00 MiB (is )?free", message
    )
    assert (oom["moment"], oom["device"], oom["request"]) == ("stopped", 1, 400 * MIB)
    assert (oom["outside"], oom["capacity"]) == (300 * MIB, 1000 * MIB)
    assert oom["allocated"] + oom["cached"] + oom["outside"] + oom["free"] == oom["capacity"]
    assert sum(oom["unusable"].values()) == oom["cached"]
    assert (oom["unusable"]["split"], oom["unusable"]["other_stream"]) == (288 * MIB, 80 * MIB)
    assert (answer["findings"][0]["kind"], answer["findings"][0]["owner"]) == (
        "fragmentation",
        "pin",
    )
    assert "would not be served from the cache" in text


def test_after_unwinding_nothing_is_said_to_fit(forks):
    source = """
        import os, sys, torch
        from probe import pause
        os.environ["NOGPU_MIB"] = "1024"

        def step():
            return torch.empty(600 << 20, dtype=torch.uint8, device="cuda") + 1

        try:
            step()
        except RuntimeError as error:
            sys.last_value = error
        pause()
    """
    with forks.job(source) as job:
        assert len([b for s in job.truth["segments"] for b in s["blocks"]]) == 1
        same, smaller = (job.ask("explain", size) for size in ("600MiB", "100MiB"))
    assert (same["request"]["from_cache"], smaller["request"]["from_cache"]) == (False, None)
    assert [same["oom"][key] for key in ("moment", "allocated", "free")] == [
        "last",
        600 * MIB,
        424 * MIB,
    ]
    assert same["findings"][0]["kind"] == "transient-peak"


def test_a_limit_on_the_process_is_not_blamed_on_the_card(newest_forks):
    source = """
        import os, torch
        from probe import pause
        os.environ.update(NOGPU_MIB="8192", NOGPU_OUTSIDE_MIB="3000")
        torch.cuda.set_per_process_memory_fraction(0.1)
        try:
            torch.empty(1 << 28, device="cuda")
        except RuntimeError:
            pause()
    """
    with newest_forks.job(source) as job:
        (finding,) = job.ask("explain")["findings"]
    assert "set_per_process_memory_fraction" in finding["advice"]


def test_a_cache_far_smaller_than_the_request_can_be_why_it_fails(newest):
    source = """
        import torch
        from probe import pause

        def take(mebibytes):
            return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")

        take(256)
        pin, first = take(2), take(1156)
        try:
            second = take(1156)
        except torch.cuda.OutOfMemoryError:
            pause(finding="fragmentation")
        pause()
    """
    card = {"NOGPU_MIB": "2560"}
    with Job(newest, source, env=card) as job:
        (finding,) = gpumem_json("explain", "--pid", job.pid)["findings"]
        assert finding["kind"] == job.truth["finding"]
    advised = card | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    with Job(newest, source, env=advised) as job:
        assert job.truth["finding"] is None


def test_the_rest_of_one_small_segment_is_not_fragmentation(newest):
    source = """
        import torch
        from probe import pause

        small = torch.empty(1, device="cuda")
        try:
            torch.empty(torch.cuda.mem_get_info()[0] + 512, dtype=torch.uint8, device="cuda")
        except torch.cuda.OutOfMemoryError:
            pause()
    """
    with Job(newest, source, env={"NOGPU_MIB": "900"}) as job:
        (finding,) = gpumem_json("explain", "--pid", job.pid)["findings"]
    assert finding["kind"] == "transient-peak"


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("midrun_oom", "import torch\n", "import torch\n"),
        ("oom_after_passes", "import torch\n", "import torch\n"),
        ("eval_burst_two_gpus", "try:\n", "torch.set_grad_enabled(False)\ntry:\n"),
        ("validation_batch_oom", "torch.empty(32,", "torch.empty(8,"),
        ("outside_allocator_oom", '"15600"', '"0"'),
    ],
)
def test_the_advice_prevents_the_failure(newest, case, old, new):
    """The first two are advised to use expandable segments, and need no other change."""
    source = (CASES / f"{case}.py").read_text()
    assert old in source
    source = "import probe; probe.pause = lambda **_: print('ENDED failed', flush=True)\n" + (
        f"try:\n{textwrap.indent(source.replace(old, new), '    ')}\n"
        "except (SystemExit, AssertionError): print('ENDED well', flush=True)\n"
    )
    env = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"} if old == new else {}
    with Job(newest, source, env=env, wait=False) as job:
        assert job.expect("ENDED") == "well"


def test_other_processes_come_from_nvidia_smi(newest_forks, tmp_path):
    with newest_forks.job(CASES / "outside_allocator_oom.py") as job:
        rows = f"{CARD}, {job.pid}, 700, python\n{CARD}, 77, 15000, vllm, v2\n"
        rows += f"{OTHER_CARD}, 78, 9, X\n"
        env = mock_nvidia_smi(tmp_path, f"printf '{rows}'\n")
        processes = gpumem_json("explain", "--pid", job.pid, env=env)["oom"]["processes"]
        assert processes == [
            {"pid": 77, "name": "vllm, v2", "bytes": 15000 * MIB, "may_be_job": False}
        ]
        assert "process 77 (vllm, v2)" in gpumem("explain", "--pid", job.pid, env=env).stdout
        env = mock_nvidia_smi(tmp_path, "exit 9\n")
        assert gpumem_json("explain", "--pid", job.pid, env=env)["oom"]["processes"] is None
