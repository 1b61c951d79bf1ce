"""What integration tests are made of: PyTorch builds, debuggers, jobs, and gpumem itself."""

import contextlib
import ctypes
import functools
import json
import os
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GPUMEM = ROOT / "build" / "gpumem"
SCRIPT = ROOT / "gpumem.gdb"
CASES = ROOT / "tests" / "cases"
JOBS = ROOT / "tests" / "jobs"

# Seconds. Only a hang should reach it, even on a loaded machine.
TIMEOUT = int(os.environ.get("GPUMEM_TEST_TIMEOUT", "180"))
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


def run(*command, status=0, timeout=TIMEOUT, **options):
    """Run a command to its end, assert its exit status, and return the CompletedProcess."""
    words = [str(word) for word in command]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        words,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=timeout,
        **options,
    )
    assert result.returncode == status, (
        f"{shlex.join(words)} exited with {result.returncode}, not {status}\n"
        f"stdout:\n{result.stdout[-4000:]}\nstderr:\n{result.stderr[-4000:]}"
    )
    return result


def gpumem(*arguments, status=0, **options):
    return run(GPUMEM, *arguments, status=status, **options)


# The first two cards of the host-memory CUDA runtime, as nvidia-smi would name them.
CARD, OTHER_CARD = (f"GPU-0{n}000000-0000-0000-0000-000000000000" for n in (1, 2))


def mock_nvidia_smi(folder, script):
    """The environment in which nvidia-smi is this shell script."""
    program = folder / "nvidia-smi"
    program.write_text(f"#!/bin/sh\n{script}")
    program.chmod(0o755)
    return {"PATH": str(folder)}


def gpumem_json(*arguments, **options):
    return json.loads(gpumem(*arguments, "--json", **options).stdout)


def refusal(*arguments, status=3, **options):
    """The message, once it is seen to be a cause and at most one next step."""
    result = gpumem(*arguments, status=status, **options)
    assert result.stdout == ""
    assert result.stderr.startswith("gpumem: ")
    assert len(result.stderr.splitlines()) <= 2
    return result.stderr


def make(folder, *words, **options):
    """As typed at a prompt, and not as a child of `make test`."""
    ours = "MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PREFIX", "DESTDIR"
    env = {name: value for name, value in os.environ.items() if name not in ours}
    return run("make", "-C", folder, *words, env=env, timeout=900, **options)


CACHE = Path(run(ROOT / "scripts" / "cache-dir").stdout.rstrip("\n"))


@dataclass(frozen=True)
class Debugger:
    name: str
    path: Path


DEBUGGERS = [
    Debugger("gdb", Path("/usr/bin/gdb")),
    Debugger("cuda-gdb-12", CACHE / "cuda-gdb-12" / "bin" / "cuda-gdb"),
    Debugger("cuda-gdb-13", CACHE / "cuda-gdb-13" / "bin" / "cuda-gdb"),
]
if "GPUMEM_DEBUGGER" in os.environ:
    DEBUGGERS = [Debugger("chosen", Path(os.environ["GPUMEM_DEBUGGER"]))]


@functools.cache
def _runtime_variables(name, nogpu):
    lines = run(ROOT / "tests" / "nogpu" / "env", *(["--force"] if nogpu else []), name).stdout
    return dict(line.split("=", 1) for line in lines.splitlines())


# What some releases lack, and the text in a file of the package that shows it without an import.
FEATURES = {
    "expandable segments": ("lib/libc10_cuda.so", "expandable_segments"),
    "snapshot files": ("cuda/memory.py", "def _dump_snapshot"),
    "stale pluggable table": ("include/torch/csrc/cuda/CUDAPluggableAllocator.h", "DeleterContext"),
    "segment size": ("lib/libc10.so", "large_segment_size_mb"),
    "MemPool": ("cuda/__init__.py", "use_mem_pool"),
    "switch for caching": ("cuda/memory.py", "def caching_allocator_enable"),
    "pinned statistics": ("cuda/memory.py", "def host_memory_stats"),
    "functional collectives": ("distributed/_functional_collectives.py", "ops._c10d_functional"),
    "TorchScript": ("jit/__init__.py", " script,"),
}


@dataclass(frozen=True)
class Build:
    """One line of tests/builds.txt, such as torch-2.5.1-py3.11."""

    name: str

    @property
    def python(self):
        return CACHE / self.name / "bin" / "python"

    @property
    def torch_version(self):
        """A tuple such as (2, 5, 1)."""
        return tuple(map(int, self.name.split("-")[1].split(".")))

    @property
    def python_version(self):
        """A tuple such as (3, 11)."""
        return tuple(map(int, self.name.rpartition("-py")[2].split(".")))

    @property
    def torch(self):
        """The folder of the package."""
        return next((CACHE / self.name).glob("lib/python*/site-packages/torch"))

    def has(self, feature):
        file, text = FEATURES[feature]
        return (self.torch / file).exists() and text.encode() in (self.torch / file).read_bytes()

    def env(self, nogpu=False):
        """A job's whole environment: on a GPU if there is one, unless `nogpu` is set."""
        # Settings of whoever runs the tests would change what the allocator does.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTORCH_", "PYTHON"))
        }
        return {
            **inherited,
            **_runtime_variables(self.name, nogpu),
            "PYTHONPATH": str(CASES),
            "OMP_NUM_THREADS": "1",
            "MKL_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }


def _builds(names):
    return [Build(name) for name in names.split()]


LISTED_BUILDS = _builds((ROOT / "tests" / "builds.txt").read_text())
BUILDS = _builds(os.environ.get("GPUMEM_BUILDS", "")) or LISTED_BUILDS
NEWEST = BUILDS[-1]
# Those of `make test`: the one to which scripts/setup adds the frameworks, and the newest.
MAIN_BUILDS = _builds((ROOT / "tests" / "main_builds.txt").read_text())
FRAMEWORKS = MAIN_BUILDS[0]

_prctl = ctypes.CDLL(None).prctl
_PR_SET_PDEATHSIG = 1
_PR_SET_PTRACER = 0x59616D61
_PR_SET_PTRACER_ANY = ctypes.c_ulong(-1)


def _prepare_child():
    # Yama lets only an ancestor attach, and a debugger is the job's sibling. Without Yama the
    # call fails and is not needed.
    _prctl(_PR_SET_PTRACER, _PR_SET_PTRACER_ANY)
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


class Job:
    """A script running on a build, for the length of a `with` block.

    `script` is a Path, or source text, which is dedented and saved as job.py. Entering waits for
    the TRUTH line of probe.pause() and keeps it in `truth`, unless `wait` is false. The job runs in
    `folder`, which is removed afterwards. One that names a NOGPU_ variable, in its source or in
    `env`, describes a card of its own and so never runs on a GPU; nor does one given `nogpu`.
    """

    def __init__(self, build, script, *arguments, env=None, nogpu=False, wait=True):
        self.build = build
        self.truth = None
        self._script = script
        self._arguments = arguments
        self._env = env or {}
        self._nogpu = nogpu
        self._wait = wait
        self._unread = bytearray()

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="job-")))
            cleanup.push(self._show_stderr_on_failure)
            self._start()
            cleanup.callback(self._end)
            if self._wait:
                self.wait_for_truth()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        return self._cleanup.__exit__(*exception)

    @property
    def pid(self):
        return self.process.pid

    @property
    def stderr(self):
        """All that the job has written there so far."""
        return (self.folder / "stderr").read_text(errors="backslashreplace")

    def expect(self, word, timeout=TIMEOUT):
        """Skip to the next line of output that starts with `word`, and return the rest of it."""
        deadline = time.monotonic() + timeout
        while True:
            line = self._read_line(deadline, word)
            if line.startswith(word):
                return line[len(word) :].strip()

    def send(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())

    def wait_for_truth(self):
        """Wait for the job's next probe.pause()."""
        self.truth = json.loads(self.expect("TRUTH "))
        return self.truth

    def release(self):
        """Let the job leave probe.pause(), and return the bytes that its release freed."""
        self.send()
        return int(self.expect("RELEASED "))

    def _start(self):
        with (self.folder / "stderr").open("wb") as stderr:
            if isinstance(self._script, str):
                self.script = self.folder / "job.py"
                self.script.write_text(textwrap.dedent(self._script), encoding="utf-8")
            else:
                self.script = Path(self._script).resolve()
            texts = [self.script.read_text(encoding="utf-8"), *self._env]
            nogpu = self._nogpu or any("NOGPU_" in text for text in texts)
            self.process = subprocess.Popen(
                [self.build.python, self.script, *map(str, self._arguments)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=self.folder,
                env=self.build.env(nogpu) | self._env,
                preexec_fn=_prepare_child,
            )

    def _read_line(self, deadline, awaited):
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            poller = select.poll()
            poller.register(self.process.stdout, select.POLLIN)
            if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                raise AssertionError(f"the job did not print {awaited!r} in time")
            chunk = self.process.stdout.read(1 << 16)
            if not chunk:
                status = self.process.wait(TIMEOUT)
                raise AssertionError(f"the job exited with {status} before printing {awaited!r}")
            self._unread += chunk
        line = self._unread[:end].decode(errors="backslashreplace")
        del self._unread[: end + 1]
        return line

    def _end(self):
        self.process.kill()
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait(TIMEOUT)

    def _show_stderr_on_failure(self, failure, *_):
        if failure:
            print(f"stderr of the job on {self.build.name}:\n{self.stderr}", file=sys.stderr)
