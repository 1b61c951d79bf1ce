"""Fixtures. What is not installed fails the tests that need it: a skip would hide the gap."""

import contextlib

import pytest

from holders_rig import Forks
from rig import BUILDS, DEBUGGERS, NEWEST


def require(program):
    if not program.exists():
        pytest.fail(f"{program} is missing. Run scripts/setup test.", pytrace=False)


@pytest.fixture(scope="session", params=BUILDS, ids=lambda build: build.name)
def build(request):
    require(request.param.python)
    return request.param


@pytest.fixture(scope="session")
def newest():
    require(NEWEST.python)
    return NEWEST


@pytest.fixture(scope="session", params=DEBUGGERS, ids=lambda debugger: debugger.name)
def debugger(request):
    require(request.param.path)
    return request.param


@pytest.fixture(scope="session")
def forks(build):
    with contextlib.closing(Forks(build)) as forks:
        yield forks


@pytest.fixture(scope="session")
def newest_forks(newest):
    with contextlib.closing(Forks(newest)) as forks:
        yield forks


def pytest_addoption(parser):
    parser.addoption("--every-build", action="store_true", help="run per_torch tests on them all")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(feature): only for builds that have it; see rig.py")


def pytest_collection_modifyitems(config, items):
    """A test marked per_torch runs on one build of each PyTorch release, not on each Python. One
    marked `needs` runs on those that have the feature."""
    one_of_each = {build.torch_version: build for build in BUILDS}.values()
    chosen = BUILDS if config.getoption("--every-build") else one_of_each

    def wanted(item):
        build = item.callspec.params.get("build") if hasattr(item, "callspec") else None
        if not build or not build.python.exists():
            return True
        if item.get_closest_marker("per_torch") and build not in chosen:
            return False
        return all(build.has(*mark.args) for mark in item.iter_markers("needs"))

    items[:] = filter(wanted, items)
