"""Cards whose memory the host shares, where nobody is blamed for what is missing."""

import contextlib
import re
import shlex
import sqlite3
import textwrap

import pytest

from holders_rig import MIB
from rig import CARD, gpumem, gpumem_json, mock_nvidia_smi
from verdict_rig import Cards

KINDS = {
    "dedicated": {},
    "integrated": {"NOGPU_INTEGRATED": "1"},
    "coherent": {"NOGPU_NAME": "NVIDIA GH200 480GB"},
}
SHARING = {
    "integrated": ("shares the host's memory", "`free -h`"),
    "coherent": ("may share its memory with the host", "`numastat -m`"),
}
BLAME = r"[Ss]top th|TensorRT|a library|libraries, other processes"

IDLE = """
    kept = [torch.empty(1 << 20, device=f"cuda:{d}") for d in (0, 1)]
    pause(request=[torch.cuda.get_device_properties(d).is_integrated for d in (0, 1)])
"""
STEPS = """
    model = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(8)]).cuda()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, lr=0.1)
    for batch in BATCHES:
        inputs = torch.empty(batch, 64, 512, device="cuda")
        try:
            model(inputs).sum().backward()
        except torch.cuda.OutOfMemoryError:
            pause()
        optimizer.step()
    pause()
"""
HEALTHY = STEPS.replace("BATCHES", "[96] * 3")
# The job seems to have loaded TensorRT, which is the suspect on a dedicated card.
FAILING = """
    import mmap
    with open("libnvinfer.so.10", "w+b") as file:
        file.truncate(4096)
        library = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
""" + STEPS.replace("BATCHES", "[96, 96, 1200]")


def on_card(kind, source, **card):
    """On a card of 4 GiB, of which something else has 3 GiB."""
    variables = {"NOGPU_MIB": "4096", "NOGPU_OUTSIDE_MIB": "3072", **KINDS[kind], **card}
    return f"""
    import os, torch
    from probe import pause
    os.environ.update({variables!r})
    {source}"""


def words(*arguments, **options):
    return " ".join(gpumem(*arguments, **options).stdout.split())


@pytest.fixture
def nvidia_smi(tmp_path):
    """Gives the environment of an nvidia-smi with these processes, as {pid: MiB}."""

    def install(processes, card="[N/A], [N/A]"):
        def rows(end):
            return shlex.quote("".join(f"{CARD}, {p}, {n}{end}\n" for p, n in processes.items()))

        return mock_nvidia_smi(
            tmp_path,
            f"case $1 in --query-gpu=*) echo '{CARD}, 0, {card}';;\n"
            f"*process_name) printf %s {rows(', python')};;\n*) printf %s {rows('')};; esac\n",
        )

    return install


@pytest.mark.per_torch
@pytest.mark.parametrize("kind", KINDS)
def test_the_kind_of_memory_is_read_in_each_toolkits_layout(forks, kind):
    """The runtime is compiled with the build's own headers, and PyTorch reads the same struct."""
    with forks.job(on_card(kind, IDLE, NOGPU_DEVICES="2")) as job:
        assert job.truth["request"] == [kind == "integrated"] * 2
        assert [device["memory_kind"] for device in job.ask("summary")["devices"]] == [kind] * 2


@pytest.mark.parametrize("kind", SHARING)
def test_nobody_is_blamed_for_what_the_host_may_have(newest_forks, nvidia_smi, tmp_path, kind):
    saved, page = tmp_path / "saved.gpumem", tmp_path / "report.html"
    with newest_forks.job(on_card(kind, FAILING)) as job:
        for processes in {}, {job.pid: "[N/A]", 77: "[N/A]"}, {job.pid: 1100, 77: 200}:
            env = nvidia_smi(processes)
            answer = gpumem_json("explain", "--pid", job.pid, env=env)
            (finding,) = answer["findings"]
            assert finding["kind"] == "outside-allocator"
            assert [(r["id"], r["enough"]) for r in finding["remedies"]] == [
                ("check-the-host", None)
            ]
            assert finding["advice"] == finding["remedies"][0]["text"]
            text = words("explain", "--pid", job.pid, env=env)
            assert not re.search(BLAME, text)
        gpumem("save", saved, "--pid", job.pid, env=env)
    assert answer["oom"]["memory_kind"] == kind
    assert answer["step"]["room_is"] == "at least"
    sharing, command = SHARING[kind]
    assert f"The card {sharing}. What PyTorch has not reserved" in text
    assert command in finding["advice"]
    assert gpumem_json("explain", "--snapshot", saved) == answer
    gpumem("report", page, "--snapshot", saved)
    assert "gpumem cannot split it" in page.read_text()
    assert "libraries, other processes" not in page.read_text()


def test_the_batch_at_a_failure_is_a_lower_bound_that_fits(newest, tmp_path):
    def script(batch):
        source = f"""
    model = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(8)]).cuda()
    inputs = torch.empty({batch}, 64, 512, device="cuda")
    model(inputs).sum().backward()
        """
        return textwrap.dedent(
            on_card("integrated", source, NOGPU_MIB="1300", NOGPU_OUTSIDE_MIB="300")
        )

    with contextlib.closing(Cards(newest, tmp_path)) as cards:
        answer = cards.at_failure(script(1200), 1300)
        assert answer["findings"][0]["remedies"][0]["enough"] is True
        assert (answer["oom"]["moment"], answer["batch"]["fits_is"]) == ("stopped", "at least")
        assert cards.error(script(answer["batch"]["fits"]), 1300) is None

    # The free memory is not always found at a failure, and the room is then only an upper bound.
    (saved,) = tmp_path.rglob("*.gpumem")
    with contextlib.closing(sqlite3.connect(saved)) as file, file:
        file.execute("UPDATE failure SET capacity = NULL, free = 0")
    answer = gpumem_json("explain", "--snapshot", saved)
    assert answer["step"]["room_is"] == "at most"
    assert answer["findings"][0]["remedies"][0]["enough"] is None


def test_a_process_that_the_driver_counts_is_still_named(newest_forks, nvidia_smi):
    with newest_forks.job(on_card("integrated", FAILING)) as job:
        env = nvidia_smi({job.pid: 1100, 77: 2500})
        (finding,) = gpumem_json("explain", "--pid", job.pid, env=env)["findings"]
    assert finding["advice"].startswith("Stop the other process that nvidia-smi lists")


def test_a_library_is_suspected_only_until_the_driver_clears_it(newest_forks, nvidia_smi):
    with newest_forks.job(on_card("dedicated", FAILING)) as job:
        unlisted = words("explain", "--pid", job.pid, env=nvidia_smi({}))
        listed = words("explain", "--pid", job.pid, env=nvidia_smi({job.pid: 1100}))
    assert "has loaded TensorRT" in unlisted
    assert "page cache" not in unlisted
    assert "who has it is not known" in listed
    assert "TensorRT" not in listed


@pytest.mark.parametrize("kind", KINDS)
def test_a_healthy_jobs_room_is_a_bound(newest_forks, nvidia_smi, kind):
    with newest_forks.job(on_card(kind, HEALTHY)) as job:
        env = nvidia_smi({job.pid: "[N/A]"})
        answer = gpumem_json("explain", "--pid", job.pid, env=env)
        text = words("explain", "--pid", job.pid, env=env)
    is_shared = kind in SHARING
    bound = "at most" if is_shared else "about"
    assert {finding["kind"] for finding in answer["findings"]} <= {"cache-not-leak"}
    assert (answer["step"]["room_is"], answer["batch"]["fits_is"]) == (bound, bound)
    (free,) = (line for line in answer["budget"] if line["what"] == "free")
    assert free["detail"] == ("or taken by the host" if is_shared else None)
    assert ("has room for at most 4.00 GiB, which leaves at most" in text) == is_shared
    assert ("what the host has of it is not known" in text) == is_shared


def test_a_lower_bound_on_the_batch_is_not_given_for_an_unknown_room(newest_forks):
    """With so small a batch Adam's step sets the peak, which gives only a lower bound."""
    source = """
    model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(8)]).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        inputs = torch.empty(2, 4, 2048, device="cuda")
        model(inputs).sum().backward()
        optimizer.step()
    pause()
    """
    bounds = []
    for kind in "dedicated", "integrated":
        with newest_forks.job(on_card(kind, source)) as job:
            bounds.append(job.ask("explain")["batch"]["fits_is"])
    assert bounds == ["at least", None]


@pytest.mark.parametrize("unknown", ["[N/A]", "[Not Supported]"])
def test_top_shows_no_figure_that_the_driver_lacks(newest_forks, nvidia_smi, unknown):
    with newest_forks.job(on_card("integrated", HEALTHY)) as job:
        env = nvidia_smi({job.pid: unknown}, card=f"{unknown}, {unknown}")
        answer = gpumem_json("top", "--pid", job.pid, env=env)
        text = words("top", "--pid", job.pid, env=env)
        metrics = gpumem("top", "--prometheus", "--pid", job.pid, env=env).stdout
        zeros = gpumem_json("top", "--pid", job.pid, env=nvidia_smi({}, card="0, 0"))
    assert answer["gpus"] == [{"gpu": 0, "uuid": CARD, "used": None, "capacity": None}]
    assert zeros["gpus"] == answer["gpus"]
    (row,) = answer["processes"]
    assert (row["gpu"], row["driver_bytes"], row["memory_kind"]) == (0, None, "integrated")
    assert "GPU 0: nvidia-smi does not say how much is used" in text
    assert f"The card of process {job.pid} shares the host's memory" in text
    sampled = set(re.findall(r"^gpumem_(\w+)", metrics, re.M))
    assert "reserved_bytes" in sampled
    assert not sampled & {"gpu_used_bytes", "gpu_capacity_bytes", "driver_bytes"}


def test_a_summary_keeps_what_is_unknown_in_a_file(newest_forks, nvidia_smi, tmp_path):
    saved = tmp_path / "saved.gpumem"
    with newest_forks.job(on_card("integrated", HEALTHY)) as job:
        env = nvidia_smi(dict.fromkeys([job.pid, *range(9000001, 9000011)], "[N/A]"))
        live = gpumem_json("summary", "--pid", job.pid, env=env)
        gpumem("save", saved, "--pid", job.pid, env=env)
    (device,) = live["devices"]
    assert (device["memory_kind"], device["capacity"]) == ("integrated", 4096 * MIB)
    assert (device["driver_bytes"], device["others_bytes"]) == (None, None)
    assert gpumem_json("summary", "--snapshot", saved) == live
    text = words("summary", "--snapshot", saved)
    assert "unknown this process" in text
    assert "unknown 2 more" in text
    assert "The card shares the host's memory" in text
