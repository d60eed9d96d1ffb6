import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def users_modules(monkeypatch):
    """`line_envs` and the examples can be imported, here and in workers."""
    folders = [str(Path(__file__).parent), str(EXAMPLES)]
    monkeypatch.setattr(sys, "path", [*folders, *sys.path])


@pytest.fixture
def lines(users_modules):
    import line_envs

    return line_envs


@pytest.fixture
def examples():
    return EXAMPLES
