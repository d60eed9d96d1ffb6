"""Code that a user names as `file.py:name`."""

import json
from pathlib import Path

import pytest

from goal_curriculum.core.errors import InputError
from goal_curriculum.core.files.imports import import_named

CODE = """from __future__ import annotations
import dataclasses

@dataclasses.dataclass
class Thing:
    place: str = {!r}
"""


def test_a_file_of_any_name_is_imported_once_and_not_taken_for_another():
    names = "my-env.py", "my env.py", "env.v2.py", "2d.py", "UP.PY", "json.py"
    for name in *names, "a/twin.py", "b/twin.py", "C:/robots/arm.py":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(CODE.format(name))
        thing = import_named(f"{name}:Thing")
        assert (thing().place, import_named(f"{name}:Thing")) == (name, thing)
    assert import_named("my-env:Thing") is import_named("my-env.py:Thing")
    assert import_named("json:dumps") is json.dumps


@pytest.mark.parametrize("name", [r"C:\robots\arm.py", "C:/robots/arm.py", "robots/arm:make", ":a"])
def test_a_path_without_its_ending_or_its_factory_is_told_the_form(name):
    with pytest.raises(InputError, match=r"write module:name or file\.py:name"):
        import_named(name)
