"""`top`, and the candidates of a call without a target."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from rig import (
    CACHE,
    CARD,
    GPUMEM,
    NEWEST,
    OTHER_CARD,
    gpumem,
    gpumem_json,
    mock_nvidia_smi,
    refusal,
    run,
)
from run_rig import small_job, status_of, wait_until
from terminal_rig import on_terminal, plain, widest

pytestmark = pytest.mark.xdist_group("top")

MIB = 1 << 20
NO_PROCESS = 1 << 30
NO_DRIVER = {"PATH": os.devnull}
TWO_CARDS = """
    import os
    os.environ.update(NOGPU_MIB="4096", NOGPU_DEVICES="2")
    import torch
    from probe import pause
    torch.empty(300 << 20, dtype=torch.uint8, device="cuda:0")
    kept = [torch.empty(n << 20, dtype=torch.uint8, device=f"cuda:{d}")
            for d, n in enumerate([100, 30])]
    reading, writing = os.pipe()
    if not (fork := os.fork()):
        os.close(writing)
        os.read(reading, 1)
        os._exit(0)
    cuda = torch.cuda
    pause(request=[fork, [[cuda.memory_reserved(d), cuda.memory_allocated(d),
                           cuda.max_memory_allocated(d)] for d in (0, 1)]])
"""


@pytest.fixture(scope="module")
def job(newest_forks):
    with newest_forks.job(TWO_CARDS) as job:
        job.fork, job.figures = job.truth["request"]
        yield job


@pytest.fixture
def driver(job, tmp_path):
    """The environment of an nvidia-smi that numbers the cards unlike the job."""
    processes = f"{CARD}, {job.pid}, 800\n{OTHER_CARD}, {job.pid}, [N/A]\n"
    processes += f"{CARD}, {NO_PROCESS}, 1500\nno row\n{CARD}, x, 1\nGPU-\x1b, 7, 1\n"
    cards = f"{OTHER_CARD}, 0, 40, 4096\n{CARD}, 1, 2300, 4096\n"
    return mock_nvidia_smi(
        tmp_path,
        f"case $1 in --query-gpu=*) printf %s {shlex.quote(cards)};;\n"
        f"*) printf %s {shlex.quote(processes)};; esac\n",
    )


def rows_of(answer, pid):
    rows = [row for row in answer["processes"] if row["pid"] == pid]
    return sorted(rows, key=lambda row: row["device"])


def metrics(*words, env):
    """The samples, once promtool has found no fault with them."""
    text = gpumem("top", "--prometheus", *words, env=env).stdout
    promtool = shutil.which("promtool", path=f"{CACHE}/prometheus/bin:{os.environ['PATH']}")
    assert promtool, "Run scripts/setup test-tools."
    run(promtool, "check", "metrics", input=text)
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(samples)) == len(samples)
    return {series: int(value) for series, value in samples}


def switches(pid):
    """A thread that waits for input is woken, and so switched, by any pause."""
    return re.findall(r"ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())


def test_the_rows_have_pytorchs_figures_and_the_drivers(job, driver):
    answer = gpumem_json("top", env=driver)
    rows = rows_of(answer, job.pid)
    assert [[r["reserved"], r["allocated"], r["peak_allocated"]] for r in rows] == job.figures
    assert [(r["gpu"], r["driver_bytes"]) for r in rows] == [(1, 800 * MIB), (0, None)]
    assert rows[0]["floor"]["trend"] == "unknown"
    assert rows_of(answer, job.fork) == rows_of(answer, 7) == []
    (other,) = rows_of(answer, NO_PROCESS)
    assert (other["command"], other["driver_bytes"], other["reserved"]) == (None, 1500 * MIB, None)
    assert answer["processes"].index(other) < answer["processes"].index(rows[0])
    text = " ".join(gpumem("top", "--pid", job.pid, env=driver).stdout.split())
    assert "GPU 1: 2.25 GiB of 4.00 GiB used" in text
    assert f"1 {job.pid} {os.getuid()} cuda:0 800.0 MiB 300.0 MiB 100.0 MiB 300.0 MiB" in text


def test_the_metrics_pass_promtool(job, driver):
    samples = metrics(env=driver)
    labels = f'{{pid="{job.pid}",device="0",gpu="1",uuid="{CARD}"}}'
    names = "reserved", "allocated", "peak_allocated"
    assert [samples[f"gpumem_{name}_bytes{labels}"] for name in names] == job.figures[0]
    assert samples[f"gpumem_driver_bytes{labels}"] == 800 * MIB
    assert f"gpumem_floor_bytes{labels}" not in samples
    assert metrics("--pid", os.getpid(), env=NO_DRIVER) == {
        "gpumem_driver_up": 0,
        "gpumem_unreadable_processes": 0,
    }


def test_only_the_row_that_is_asked_for_is_paused():
    with start(b"job") as small:
        # The job answers before it goes back to waiting.
        wait_until(lambda: status_of(small.pid)[1] == "S", "the job to wait")
        before = switches(small.pid)
        text = gpumem("top", "--pid", small.pid, "--duration", "200ms", env=NO_DRIVER).stdout
        assert "100.0 MiB" in text
        assert switches(small.pid) == before
        gpumem("blocks", "--no-owners", "--pid", small.pid)
        assert switches(small.pid) != before


def test_a_check_of_the_floor_does_not_pass_on_too_few_samples(job):
    words = "--pid", job.pid, "--interval", "1h", "--duration", "1ms", "--max-growth", "0"
    assert "too little data to check" in gpumem("timeline", *words, status=3).stderr


def test_a_rows_owners(job):
    result = gpumem("top", "--pid", job.pid, "--owners", job.pid, env=NO_DRIVER)
    assert result.stdout.endswith(gpumem("owners", "--pid", job.pid).stdout)
    assert "kept" in result.stdout


@contextlib.contextmanager
def start(*words):
    """The small job under this command line, once it has allocated."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    env = NEWEST.env(nogpu=True)
    with subprocess.Popen(words, executable=small_job(), env=env, **pipes) as small:
        small.stdin.write(b"\n")
        assert small.stdout.readline() == b"caught\n"
        yield small


def test_a_command_line_stays_text():
    with start(b'a"} 1\nb\\', b"\x1b[2J\xff\xe2\x80\xae%s", b"--token", b"secret") as small:
        words = "--pid", small.pid
        (row,) = gpumem_json("top", *words, env=NO_DRIVER)["processes"]
        samples = metrics(*words, env=NO_DRIVER)
        shown = on_terminal(GPUMEM, "top", "--once", *words, columns=200)
    safe = row["command"].removesuffix(" --token secret")
    assert safe.isascii()
    assert safe.isprintable()
    assert safe.endswith(r" \x1b[2J\xff\u202e%s")
    labels = f'pid="{small.pid}",uid="{os.getuid()}",command={json.dumps(safe)}'
    assert samples[f"gpumem_process_info{{{labels}}}"] == 1
    assert row["command"] in shown
    assert "\x1b" not in plain(shown)


def test_the_live_table_is_drawn_again_and_fits(job):
    words = "--pid", job.pid, "--interval", "100ms", "--duration", "100ms"
    before, *frames = on_terminal(GPUMEM, "top", *words, columns=90).split("\x1b[H\x1b[J")
    assert not before
    assert len(frames) >= 2
    for frame in frames:
        assert "100.0 MiB" in frame
        assert widest(frame) <= 90


def test_a_call_without_a_target_lists_the_candidates(job):
    said = refusal("owners", status=2)
    # Other tests' jobs may fill the list.
    assert f"--pid {job.pid} (python" in said or re.search(r"\) and \d+ more;", said)
    assert f"--pid {job.fork} " not in said


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--json --prometheus", 2, "Give one of them"),
        ("--owners 1 --json", 2, "gpumem owners --pid N --json"),
        ("--owners python", 2, "as a process id"),
        ("--interval 1ms", 2, "Give 100ms or more"),
        (f"--pid {NO_PROCESS}", 3, "no running process"),
    ],
)
def test_wrong_calls(words, status, message):
    assert message in refusal("top", *words.split(), status=status)
