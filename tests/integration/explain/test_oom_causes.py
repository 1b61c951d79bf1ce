"""The cause of a failure where the driver, NVML or PyTorch is less plain than usual."""

import json
import re
import shlex
import textwrap
from dataclasses import dataclass

import pytest

from gdb_rig import attach
from holders_rig import MIB
from rig import CARD, JOBS, OTHER_CARD, Job, gpumem, gpumem_json, mock_nvidia_smi
from run_rig import Run, wait_until

pytestmark = [pytest.mark.per_torch, pytest.mark.main_builds]

SERVER = JOBS / "failure_server.py"
EXPANDABLE = "torch.cuda.memory._set_allocator_settings('expandable_segments:True')\n"


@dataclass
class Answer:
    """What `explain` says, as JSON and as text on one line."""

    oom: dict
    findings: list
    text: str

    @classmethod
    def of(cls, *target, **options):
        answer = gpumem_json("explain", *target, **options)
        text = " ".join(gpumem("explain", *target, **options).stdout.split())
        return cls(answer["oom"], answer["findings"], text)

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.findings]


class Failures:
    """Scripts with `mib(size)`, on a card that is described by keywords such as MIB=512."""

    def __init__(self, run, forks):
        self._run = run
        self._forks = forks

    def message(self, source, **card):
        """Of the error that ends the script, or None."""
        self._run.send(json.dumps([textwrap.dedent(source), self._variables(card)]))
        self._pid, message = json.loads(self._run.read())
        return message

    def stopped(self, source, count=1, **card):
        """The answer at the last of `count` failures itself, as `run` captures it."""
        self.message(source, **card)
        wait_until(lambda: len(self._run.files(self._pid)) == count, "the snapshots")
        return Answer.of("--snapshot", self._run.files(self._pid)[-1])

    def handled(self, source, **card):
        """The answer from the exception."""
        with self._forks.job(handling(source, self._variables(card))) as job:
            return Answer.of("--pid", job.pid)

    @staticmethod
    def _variables(card):
        return {f"NOGPU_{name}": str(value) for name, value in card.items()}


def handling(source, variables):
    """A script that pauses with the error's message, or with None if there is no error."""
    return f"""
        import os, torch
        from probe import pause
        os.environ.update({variables!r})

        def mib(size):
            return torch.empty(int(size * (1 << 20)), dtype=torch.uint8, device="cuda")

        try:
            exec({textwrap.dedent(source)!r})
        except RuntimeError as error:
            pause(finding=str(error))
        pause()
    """


@pytest.fixture(scope="module")
def failures(build, forks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    with Run(folder, "--", build.python, SERVER, env=build.env(nogpu=True)) as run:
        yield Failures(run, forks)


@pytest.fixture(params=["stopped", "handled"])
def explain(request, failures):
    return getattr(failures, request.param)


def test_the_drivers_slack_is_no_limit(explain):
    answer = explain("weights = mib(500); mib(0.5)", MIB=513, SLACK_MIB=12)
    assert (answer.oom["free"], answer.oom["allowed"]) == (13 * MIB, None)
    assert answer.kinds == ["transient-peak"]
    assert "limit" not in answer.text


def test_the_drivers_slack_does_not_hide_another_process(explain):
    answer = explain("weights = mib(96); mib(0.5)", MIB=1000, OUTSIDE_MIB=900)
    assert answer.oom["free"] == 4 * MIB
    assert answer.kinds == ["outside-allocator"]
    assert "on its host" in answer.findings[0]["advice"]


@pytest.mark.needs("expandable segments")
def test_an_expandable_segment_needs_a_whole_page(explain, failures):
    source = EXPANDABLE + "weights = mib(500); mib(12)"
    answer = explain(source, MIB=518, SLACK_MIB=0)
    assert [(f["kind"], f["bytes"]) for f in answer.findings] == [("transient-peak", 20 * MIB)]
    assert "limit" not in answer.text
    assert failures.message(source, MIB=520, SLACK_MIB=0) is None


def test_a_refusal_with_much_free_is_not_put_down_to_a_fraction(explain):
    answer = explain("weights = mib(20); mib(100)", MIB=2020, SLACK_MIB=1950)
    assert "1.95 GiB free, and still refused" in answer.text
    assert "fraction" not in answer.text


def test_a_fraction_is_blamed_where_there_is_one(explain, failures):
    source = "torch.cuda.set_per_process_memory_fraction({}); weights = mib(200); mib(100)"
    card = {"MIB": 1000, "OUTSIDE_MIB": 600}
    answer = explain(source.format(0.25), **card)
    assert answer.oom["allowed"] == 250 * MIB
    assert answer.kinds == ["transient-peak"]
    assert "set_per_process_memory_fraction(): the card itself had room" in answer.text
    assert failures.message(source.format(0.35), **card) is None


def test_a_fraction_that_was_lifted_is_not_blamed(failures):
    source = """
        torch.cuda.set_per_process_memory_fraction(0.25)
        try:
            mib(300)
        except RuntimeError:
            torch.cuda.set_per_process_memory_fraction(1.0)
        weights = mib(600)
        mib(600)
    """
    answer = failures.stopped(source, count=2, MIB=1000)
    assert answer.oom["request"] == 600 * MIB
    assert "limit" not in answer.text


def test_a_fraction_that_allows_the_request_is_not_blamed(explain):
    source = "torch.cuda.set_per_process_memory_fraction(0.5); weights = mib(200); mib(100)"
    answer = explain(source, MIB=1000, OUTSIDE_MIB=750)
    assert answer.kinds == ["outside-allocator"]
    assert "limit" not in answer.text


def test_a_fraction_and_a_crowded_card_are_both_named(explain):
    source = "torch.cuda.set_per_process_memory_fraction(0.22); weights = mib(200); mib(100)"
    answer = explain(source, MIB=1000, OUTSIDE_MIB=750)
    assert sorted(answer.kinds) == ["outside-allocator", "transient-peak"]
    assert "Raise the limit of 220.0 MiB" in answer.text
    assert "itself had room" not in answer.text


CAPTURE = """
weights = mib(100)
mib(300)
{before}
graph = torch.cuda.CUDAGraph()
with torch.cuda.stream(torch.cuda.Stream()):
    graph.capture_begin()
    scratch = mib(200)
    graph.capture_end()
"""

POOL = """
weights = mib(100)
mib(300)
{before}
pool = torch.cuda.MemPool()
with torch.cuda.use_mem_pool(pool):
    scratch = mib(200)
"""


def test_a_capture_is_advised_to_empty_the_cache_first(failures):
    answer = failures.stopped(CAPTURE.format(before=""), MIB=512)
    assert answer.oom["unusable"]["unreleased"] == 300 * MIB
    assert sum(answer.oom["unusable"].values()) == answer.oom["cached"]
    (finding,) = answer.findings
    assert finding["advice"].startswith("Call torch.cuda.empty_cache() just before the capture")
    assert "PyTorch did not try it" in answer.text
    assert "stream" not in answer.text
    later = failures.handled(CAPTURE.format(before=""), MIB=512)
    assert "call torch.cuda.empty_cache() just before" in later.findings[0]["advice"]
    assert failures.message(CAPTURE.format(before="torch.cuda.empty_cache()"), MIB=512) is None


@pytest.mark.needs("MemPool")
def test_a_pool_is_advised_to_empty_the_cache_where_pytorch_does_not(build, failures):
    if build.torch_version < (2, 16):
        answer = failures.stopped(POOL.format(before=""), MIB=512)
        assert "empty_cache() just before" in answer.findings[0]["advice"]
        assert "stream" not in answer.text
    else:
        assert failures.message(POOL.format(before=""), MIB=512) is None
    assert failures.message(POOL.format(before="torch.cuda.empty_cache()"), MIB=512) is None


@pytest.mark.needs("MemPool")
def test_a_pool_is_not_taken_for_a_side_stream(failures):
    answer = failures.stopped(POOL.format(before="pin = mib(12)"), MIB=512)
    assert answer.oom["unusable"]["other_stream_or_pool"] == 288 * MIB
    assert "side stream" not in answer.text
    assert "or use_mem_pool()" in answer.text


def test_free_blocks_of_a_private_pool_are_not_allocated(explain):
    source = """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            mib(400)
        mib(200)
    """
    answer = explain(source, MIB=512)
    assert answer.oom["allocated"] < MIB
    assert answer.oom["cached"] >= 400 * MIB
    assert "Delete the CUDA graphs" in answer.findings[0]["advice"]
    assert "smaller batch" not in answer.text


def test_an_error_about_nvml_is_a_failure(build, forks, tmp_path):
    card = {"NOGPU_NVML": "refuse", "NOGPU_DEVICES": "2", "NOGPU_MIB": "512"}
    source = "other = mib(400); torch.cuda.set_device(1); weights = mib(300); mib(300)"
    with forks.job(handling(source, card)) as job:
        answer = Answer.of("--pid", job.pid)
        gpumem("save", tmp_path / "saved.gpumem", "--pid", job.pid)
        has_figures = "NVML_SUCCESS" not in job.truth["finding"]
    assert has_figures == (not (2, 1) <= build.torch_version < (2, 16))
    assert (answer.oom["device"], answer.oom["request"]) == (1, 300 * MIB if has_figures else None)
    assert "cuda:1 ran out of memory" in answer.text
    assert answer.kinds == ["transient-peak"]
    assert Answer.of("--snapshot", tmp_path / "saved.gpumem").text == answer.text


PINNED_SEGMENT = "mib(256); pin, first = mib(2), mib(1156); second = mib(1156)"
OLD_NAME, NEW_NAME = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
DIVISIONS = "roundup_power2_divisions:[4:2, >:1]"


@pytest.mark.needs("expandable segments")
@pytest.mark.parametrize("name", [OLD_NAME, NEW_NAME])
def test_advice_keeps_the_settings_that_the_job_has(build, name, tmp_path):
    # With two divisions, 2.5 MiB is rounded up to 3 MiB.
    source = PINNED_SEGMENT
    script = handling(source, {"NOGPU_MIB": "2560"})
    env = {name: f"expandable_segments:False, {DIVISIONS}"}
    with Job(build, script, env=env) as job:
        rounded = gpumem_json("explain", 5 * MIB // 2, "--pid", job.pid)["request"]["rounded"]
        gpumem("save", tmp_path / "saved.gpumem", "--pid", job.pid)
    advice = Answer.of("--snapshot", tmp_path / "saved.gpumem").findings[0]["advice"]
    (assignment,) = shlex.split(re.match(r"Set (\S+) ", advice)[1])
    with Job(build, script, env=env | dict([assignment.split("=")])) as job:
        assert job.truth["finding"] is None
        request = gpumem_json("explain", 5 * MIB // 2, "--pid", job.pid)["request"]
    is_read = name == OLD_NAME or build.torch_version >= (2, 10)
    assert request["rounded"] == rounded == (3 * MIB if is_read else 5 * MIB // 2)


def test_a_backend_is_to_be_taken_out_of_the_variable_that_has_it(newest):
    source = (
        "import torch; x = torch.empty(1, device='cuda'); print('TRUTH 0', flush=True); input()"
    )
    with Job(newest, source, env={NEW_NAME: "backend:cudaMallocAsync"}) as job, attach(job) as gdb:
        assert f"in {NEW_NAME} " in gdb("gpumem break-oom")


@pytest.fixture(scope="module")
def with_rows(newest, tmp_path_factory):
    """Explains a job that has 8 GiB beside 7 GiB of others, given the rows of nvidia-smi."""
    card = {"NOGPU_MIB": "16384", "NOGPU_OUTSIDE_MIB": "7168"}
    folder = tmp_path_factory.mktemp("bin")
    with Job(newest, handling("weights = mib(8192); mib(2048)", card)) as job:

        def explain(*rows):
            text = "".join(row.format(job=job.pid) + "\n" for row in rows)
            env = mock_nvidia_smi(folder, f"printf %s {shlex.quote(text)}\n")
            return Answer.of("--pid", job.pid, env=env)

        yield explain


def listed(answer):
    return [(row["pid"], row["bytes"], row["may_be_job"]) for row in answer.oom["processes"]]


def test_the_job_under_the_hosts_pid_is_not_its_own_neighbour(with_rows):
    answer = with_rows(f"{CARD}, 9000001, 8692, [Not Found]", f"{CARD}, 9000002, 6668, vllm")
    assert listed(answer) == [(9000001, 8692 * MIB, True), (9000002, 6668 * MIB, False)]
    assert "Process 9000001 ([Not Found]), with 8.49 GiB, is probably this job." in answer.text
    assert "process 9000001" not in answer.text
    assert "6.51 GiB process 9000002 (vllm)" in answer.text


def test_a_process_without_a_figure_is_kept(with_rows):
    answer = with_rows(CARD + ", {job}, [N/A], python", f"{CARD}, 9000002, [N/A], game")
    assert listed(answer) == [(9000002, None, False)]
    assert "unknown process 9000002 (game)" in answer.text


@pytest.mark.parametrize("rows", [[], [OTHER_CARD + ", {job}, 8692, python"], ["No devices", "-"]])
def test_a_list_without_even_the_job_is_not_trusted(with_rows, rows):
    answer = with_rows(*rows)
    assert answer.oom["processes"] is None
    assert "Containers and MIG hide processes" in answer.text


@pytest.mark.parametrize("card", [CARD, CARD.replace("GPU", "MIG")])
def test_a_list_with_the_job_alone_still_points_to_the_host(with_rows, card):
    answer = with_rows(card + ", {job}, 8692, python")
    assert answer.oom["processes"] == []
    assert "A container hides the processes of others" in answer.text


def test_a_failure_in_a_convolution_is_labelled(failures):
    source = """
        layer = torch.nn.Conv2d(1, 4096, 1).cuda()
        layer(torch.empty(1, 1, 256, 256, device="cuda"))
    """
    inside = failures.stopped(source, MIB=512)
    assert inside.oom["in_convolution"]
    assert "cuDNN's workspace" in inside.text
    outside = failures.stopped("mib(1024)", MIB=512)
    assert not outside.oom["in_convolution"]
    assert "cuDNN" not in outside.text


def test_a_small_reserve_of_addresses(newest):
    """The range is then mapped to its end, and limits the size of a request."""
    settings = "expandable_segments:True,expandable_segments_reserve:{}"
    script = handling("weights = mib(400); mib(500)", {"NOGPU_MIB": "4000"})
    with Job(newest, script, env={NEW_NAME: settings.format(0.1)}) as job:
        answer = Answer.of("--pid", job.pid)
        (segment,) = gpumem_json("segments", "--pid", job.pid)["segments"]
    assert segment["expandable"]
    assert answer.findings[0]["advice"].startswith("Raise expandable_segments_reserve")
    with Job(newest, script, env={NEW_NAME: settings.format(0.5)}) as job:
        assert job.truth["finding"] is None


def test_an_early_rejection_is_a_failure(newest):
    script = handling("weights = mib(300); mib(300)", {"NOGPU_MIB": "512"})
    with Job(newest, script, env={NEW_NAME: "throw_on_cudamalloc_oom:True"}) as job:
        answer = Answer.of("--pid", job.pid)
    assert "preemptively rejected" in job.truth["finding"]
    assert "cuda:0 ran out of memory" in answer.text
