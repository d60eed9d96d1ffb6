"""Finding what a user names as `module:name` or `file.py:name`."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from goal_curriculum.core.errors import InputError, require


def names_code(name: str) -> bool:
    return ":" in name


def import_module_of(name: str) -> Any:
    """The working directory is searched too, as `python -m` would."""
    where = name.rpartition(":")[0]
    folder, module = Path.cwd(), where
    if where.endswith(".py"):
        require(Path(where).is_file(), f"{where}: no such file")
        folder, module = Path(where).resolve().parent, Path(where).stem
    require(
        all(map(str.isidentifier, module.split("."))), f"{name}: write module:name or file.py:name"
    )
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        found = importlib.import_module(module)
    except ImportError as error:
        hint = "; name it as package.module:name" * ("relative import" in str(error))
        raise InputError(f"{name}: {error}{hint}") from None
    is_that_file = not where.endswith(".py") or Path(where).samefile(found.__file__ or ".")
    require(is_that_file, f"{where}: another module is called {module}; rename the file")
    return found


def import_named(name: str) -> Any:
    module, member = import_module_of(name), name.rpartition(":")[2]
    try:
        return reduce(getattr, member.split("."), module)
    except AttributeError:
        raise InputError(f"{name}: {module.__name__} has no {member}") from None
