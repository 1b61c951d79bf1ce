"""How long the report of a job with 100,000 blocks takes to write, to open and to use."""

import statistics
import time

from browser_rig import Browser
from rig import NEWEST, Job, gpumem

ROUNDS = 7
JOBS = {
    "items of a list": """
        samples = [{"image": make(), "label": make()} for _ in range(50_000)]
    """,
    "each its own owner": """
        store = types.SimpleNamespace(**{f"field_{n}": make() for n in range(100_000)})
    """,
}
PRELUDE = """
        import random, types, torch

        def make():
            return torch.empty(random.randrange(1, 20_000), dtype=torch.uint8, device="cuda")

        random.seed(0)
"""
WAIT = """
        print("TRUTH {}", flush=True)
        input()
"""
# Each runs in the page, which times it up to the next frame.
ACTIONS = {
    "search": "search.value = '77'; search.dispatchEvent(new Event('input'))",
    "clear": "search.value = ''; search.dispatchEvent(new Event('input'))",
    "sort by owner": "document.getElementById('block-heading').children[5].click()",
    "zoom": "document.getElementById('flame').children[1].click()",
}


def measure(browser, job):
    path = job.folder / "report.html"
    times = {name: [] for name in ("write", "open", *ACTIONS)}
    for _ in range(ROUNDS):
        start = time.perf_counter()
        gpumem("report", path, "--pid", job.pid)
        times["write"].append((time.perf_counter() - start) * 1e3)
        browser.open(path)
        times["open"].append(browser.settle())
        assert browser.text("#block-count").startswith("100,000 blocks")
        for name, action in ACTIONS.items():
            before = browser.script(f"const start = performance.now(); {action}; return start")
            times[name].append(browser.settle() - before)
    print(f"  {'size':<16}{path.stat().st_size / 2**20:6.1f} MiB")
    for name, values in times.items():
        spread = f"({min(values):.0f} to {max(values):.0f})"
        print(f"  {name:<16}{statistics.median(values):6.0f} ms  {spread}")


with Browser() as browser:
    for title, source in JOBS.items():
        print(f"\nreport of 100,000 blocks, {title}; {browser.name}")
        with Job(NEWEST, PRELUDE + source + WAIT) as job:
            measure(browser, job)
