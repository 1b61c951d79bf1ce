"""Fixtures. What is not installed fails the tests that need it: a skip would hide the gap."""

import pytest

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
