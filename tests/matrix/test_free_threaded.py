"""Free-threaded Python, whose objects gpumem cannot read."""

import json

from holders_rig import assert_equals_snapshot
from rig import CASES, NEWEST, Job, gpumem


def test_it_is_named_and_the_blocks_are_still_exact():
    with Job(NEWEST, CASES / "loss_history.py") as job:
        result = gpumem("blocks", "--all", "--json", "--pid", job.pid)
    blocks = json.loads(result.stdout)["blocks"]
    assert "free-threaded Python" in result.stderr
    assert_equals_snapshot(blocks, job.truth["segments"])
    assert any(block["category"] == "activation" and block["shape"] for block in blocks)
    assert "trainer" not in result.stdout
