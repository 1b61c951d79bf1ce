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
