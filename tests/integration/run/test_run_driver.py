"""`gpumem run` asks nvidia-smi after the job has gone on, so its figure may be a later one."""

import os
import textwrap

import pytest

from rig import CARD, gpumem_json, mock_nvidia_smi
from run_rig import Run, wait_until

MIB = 1 << 20
JOB = """
    import os, pathlib, sys, torch
    held = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
    try:
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
    except RuntimeError:
        exec(sys.argv[1])
    pathlib.Path("row").write_text(f"{os.getpid()}, {torch.cuda.memory_reserved() >> 20}")
    os.rename("row", "ready")
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("handler", "driver_bytes"),
    [
        ("pass", 600 * MIB),
        ("held = held[: 100 << 20].clone(); torch.cuda.empty_cache()", None),
        ("more = held.clone()", None),
    ],
)
def test_its_figure_is_kept_only_if_the_job_has_reserved_the_same(
    newest, tmp_path, handler, driver_bytes
):
    script = f"""
        until [ -e {tmp_path}/ready ]; do sleep 0.01; done
        echo "{CARD}, $(cat {tmp_path}/ready), python"
    """
    path = mock_nvidia_smi(tmp_path, script)["PATH"] + os.pathsep + os.environ["PATH"]
    env = newest.env(nogpu=True) | {"PATH": path}
    with Run(tmp_path, newest.python, "-c", textwrap.dedent(JOB), handler, env=env) as job:
        wait_until(lambda: "Next: " in job.stderr, "the notice")
        (device,) = gpumem_json("summary", "--snapshot", *job.files())["devices"]
    assert (device["reserved"], device["driver_bytes"]) == (600 * MIB, driver_bytes)
    assert not device["unmapped"]
