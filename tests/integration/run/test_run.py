"""`gpumem run` on real PyTorch: what is captured, and that the job does not notice."""

import errno
import os
import re
import signal
import socket
import sys
import tempfile

import pytest

from rig import BUILDS, JOBS, gpumem, gpumem_json, run
from run_rig import Run, play

MIB = 1 << 20

NO_TRACING = JOBS / "python" / "no_tracing.py"
# It may still read, since the builds lie in root's home.
NOT_ROOT = (
    *("setpriv", "--reuid=64123", "--regid=64123", "--clear-groups"),
    *("--securebits=+no_setuid_fixup", "--bounding-set=-all,+dac_read_search"),
    *("--inh-caps=-all,+dac_read_search", "--ambient-caps=+dac_read_search"),
)
# Between `run` and the job: a shell, a new session and folder, and every descriptor closed.
DETOUR = (
    *("sh", "-c", '"$@"; exit', "sh", sys.executable, "-c"),
    "import subprocess as s, sys; sys.exit(s.call(sys.argv[1:], cwd='/', start_new_session=True))",
)


@pytest.fixture(scope="module")
def confined(newest):
    """Scenes by name, and all of stderr, for a user who may not trace anything."""
    scenes = """leak temporaries in_backward under_slurm kills_its_group catches_hundreds
        looks_for_traces cannot_fork has_no_descriptor_left keeps_memory_from_forks
        other_threads_allocate switches_caching_off switches_caching_off""".split()  # noqa: SIM905
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        prefix = (sys.executable, NO_TRACING, *(NOT_ROOT if os.geteuid() == 0 else ()))
        played, stderr = play(folder, newest, scenes, prefix=prefix, launcher=DETOUR)
        yield played | {"stderr": stderr}


def explained(file):
    return gpumem_json("explain", "--snapshot", file)


def blamed(file):
    return [(finding["kind"], finding["owner"]) for finding in explained(file)["findings"]]


def check_leak(scene):
    (file,), (notice,) = scene.files, scene.notices
    assert scene.status == 1
    assert file.stat().st_mode & 0o777 == 0o600
    assert blamed(file)[0] == ("graph-retained", "leak().losses[*]")
    oom = explained(file)["oom"]
    free = re.search(r"([\d.]+) MiB (?:is )?free", scene.told["error"])[1]
    assert (oom["moment"], oom["request"]) == ("stopped", 16 * MIB)
    assert (oom["capacity"], oom["outside"]) == (1000 * MIB, 100 * MIB)
    assert oom["free"] == float(free) * MIB
    assert gpumem("explain", "--snapshot", file).stdout in notice
    assert notice.endswith(f"Next: gpumem owners --snapshot {file}")


@pytest.mark.xdist_group("run-confined")
class TestAtAFailure:
    def test_the_leak_is_named_and_the_exception_goes_on(self, confined):
        check_leak(confined["leak"])
        assert confined["leak"].files[0].stat().st_uid != 0

    def test_nothing_has_unwound(self, confined):
        (file,) = confined["temporaries"].files
        oom = explained(file)["oom"]
        assert (oom["device"], oom["allocated"], oom["request"]) == (1, 700 * MIB, 700 * MIB)
        blocks = gpumem_json("blocks", "--snapshot", file)["blocks"]
        assert [block["size"] for block in blocks] == [100 * MIB] * 7

    def test_a_failure_in_backward_leaves_no_block_unexplained(self, confined):
        (file,) = confined["in_backward"].files
        assert explained(file)["unknown"] == 0
        assert [kind for kind, _ in blamed(file)] == ["transient-peak"]

    def test_files_are_named_by_host_and_rank(self, confined):
        scene = confined["under_slurm"]
        host = re.escape(socket.gethostname())
        name = rf"{host}-rank5-\d{{8}}-\d{{6}}-pid{scene.pid}-oom\.gpumem"
        assert re.fullmatch(name, scene.files[0].name)
        assert scene.notices[0].startswith("gpumem: rank 5, process")

    @pytest.mark.parametrize(
        ("name", "status"),
        [
            ("kills_its_group", -signal.SIGKILL),
            ("has_no_descriptor_left", 0),
            ("other_threads_allocate", 0),
            ("keeps_memory_from_forks", 0),
        ],
    )
    def test_hard_moments(self, confined, name, status):
        scene = confined[name]
        assert scene.status == status
        assert f"{name}().hoard" in scene.notices[0]
        assert scene.files

    def test_only_a_large_hole_in_the_heap_makes_a_capture_incomplete(self, confined):
        scene = confined["keeps_memory_from_forks"]
        assert ["out of forks" in notice for notice in scene.notices] == [False, False, True]
        assert explained(scene.files[1])["unknown"] == 0
        assert "out of forks" in gpumem("owners", "--snapshot", scene.files[2], status=3).stderr

    def test_the_file_has_pytorchs_version(self, confined, newest):
        (file,) = confined["leak"].files
        version = ".".join(map(str, newest.torch_version))
        assert re.search(rf"PyTorch +{version}", gpumem("doctor", "--snapshot", file).stdout)

    def test_the_fatal_one_after_hundreds(self, confined):
        scene = confined["catches_hundreds"]
        assert len(scene.files) == len(scene.notices) == 4
        assert "failure 401 of 401" in scene.notices[-1]
        assert blamed(scene.files[-1])[0] == ("container", "catches_hundreds().hoard[*]")

    def test_the_job_notices_nothing(self, confined):
        scene = confined["looks_for_traces"]
        assert scene.told == {
            "unchanged": True,
            "pipe_closed": True,
            "wait": [-1, errno.ECHILD],
            "heard": [],
            "device": True,
            "copy": {"files": ["/mem", "cket", "maps"], "device": False, "score": 1000},
        }
        assert len(scene.files) == 4

    def test_a_job_that_cannot_fork_goes_on(self, confined):
        scene = confined["cannot_fork"]
        assert (scene.status, scene.files) == (0, [])
        assert re.search(
            rf"process {scene.pid} .* not captured.*\nRaise the limit", confined["stderr"]
        )

    def test_caching_switched_off_by_the_job_is_said_once(self, confined):
        assert confined["stderr"].count("with caching switched off") == 1


@pytest.mark.uses(BUILDS[0])
def test_the_oldest_build_with_a_recording_and_a_core(tmp_path):
    scene = play(tmp_path, BUILDS[0], ["leak"], "--record", "--core")[0]["leak"]
    check_leak(scene)
    (file,) = scene.files
    blocks = gpumem_json("blocks", "--snapshot", file)["blocks"]
    assert {block["site"]["function"] for block in blocks} == {"leak", "mib"}

    core = file.with_suffix(".core")
    assert core.stat().st_mode & 0o777 == 0o600
    assert gpumem_json("explain", "--core", core) == explained(file)
    lazily = ("-iex", "set auto-solib-add off", "-ex", r"sharedlibrary gpumem-agent\|libc10_cuda")
    trace = run("gdb", "-nx", "-batch", *lazily, "-ex", "bt 8", BUILDS[0].python, core).stdout
    assert "CUDACachingAllocator" in trace


@pytest.fixture(scope="module")
def growing(newest, tmp_path_factory):
    """Start-up is to outlast the first scenes on any machine, and to be over in the last."""
    early = """healthy_training loads_a_model_and_ends loads_data_and_works large_transients
        leaks_from_the_start concatenates""".split()  # noqa: SIM905
    played = {}
    for scenes, window in (early, "1h"), (["grows_later"], "0.2s"):
        env = {"NOGPU_MIB": "4000", "GPUMEM_FLOOR_WINDOW": window}
        folder = tmp_path_factory.mktemp("run")
        played |= play(folder, newest, scenes, "--on-growth", "100", "MB", env=env)[0]
    return played


@pytest.mark.xdist_group("run-growing")
class TestOnGrowth:
    @pytest.mark.parametrize(
        "name",
        ["healthy_training", "loads_a_model_and_ends", "loads_data_and_works", "large_transients"],
    )
    def test_a_healthy_job_saves_nothing(self, growing, name):
        scene = growing[name]
        assert (scene.status, scene.files, scene.notices) == (0, [], [])

    def test_a_leak_from_the_first_step(self, growing):
        scene = growing["leaks_from_the_start"]
        assert 2 <= len(scene.files) <= 4
        assert all(re.search(r"-growth\d*\.gpumem", file.name) for file in scene.files)
        assert all("leaks_from_the_start().kept" in notice for notice in scene.notices)
        assert explained(scene.files[-1])["findings"][0]["bytes"] >= 500 * MIB

    def test_one_tensor_that_swells_from_the_first_step(self, growing):
        scene = growing["concatenates"]
        assert scene.files
        assert "has risen to at least" in scene.notices[0]
        assert "concatenates().gathered is replaced by a larger tensor" in scene.notices[0]
        assert re.search(r"It has grown by (9\d|1\d\d)\.0 MiB over", scene.notices[0])

    def test_a_rise_after_start_up_says_who_grew(self, growing):
        (notice,) = growing["grows_later"].notices
        assert "has risen to 550.0 MiB" in notice
        assert re.search(r"\+150.0 MiB +late\b", notice)


RANK = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
weights = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
dist.barrier()
hoard = []
while dist.get_rank() == 1:
    hoard.append(torch.empty_like(weights))
dist.barrier()
"""


def test_two_launchers_of_which_one_fails(newest, tmp_path):
    (tmp_path / "train.py").write_text(RANK)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = newest.env(nogpu=True) | {"NOGPU_MIB": "1000", "GLOO_SOCKET_IFNAME": "lo"}
    torchrun = [newest.python.with_name("torchrun"), "--nnodes=2", "--monitor-interval=0.1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    with (
        Run(tmp_path, "--", *torchrun, "--node-rank=0", "train.py", env=env) as first,
        Run(tmp_path, "--", *torchrun, "--node-rank=1", "train.py", env=env) as second,
    ):
        assert (second.wait(), first.wait()) == (1, 1)
        (file,) = first.files()
        assert "gpumem: " not in first.stderr
        assert "gpumem: rank 1, process" in second.stderr
    assert "-rank1-" in file.name
    assert blamed(file)[0] == ("container", "hoard[*]")
    (row,) = gpumem_json("summary", first.out)["ranks"]
    assert row["rank"] == 1
