"""Snapshots of all that changes in training, made from the fields that each class declares."""

import copy
from collections import Counter
from functools import singledispatch
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from goal_curriculum.core.arrays import Snapshot, Table


class Stateful:
    """An object that can be saved as arrays and JSON values, and carry on from them exactly.

    A class names in `state_fields`, with spaces between, the attributes that it changes; its
    parents' are added. `_queue` is stored under the key `queue`, and `average=critic.target` stores
    that path under the key `average`. Keys are part of the run folder's format. An attribute that
    is None is a part that is switched off, and is left out. A property with a setter serves for a
    value that needs converting. Fields are restored in their order. `-name` leaves out a parent's
    field. The values of a dictionary are saved and restored one by one.
    """

    state_fields: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not isinstance(cls.state_fields, str):
            raise TypeError(f"{cls.__name__}.state_fields must be one string of names and spaces")

    def snapshot(self) -> Snapshot:
        """A copy of the declared fields."""
        values = {key: attrgetter(path)(self) for key, path in _declared(type(self)).items()}
        return {key: saved(value) for key, value in values.items() if value is not None}

    def restore(self, snapshot: Snapshot) -> None:
        """Carry on from `snapshot` exactly as the object that made it would."""
        for key, path in _declared(type(self)).items():
            if (present := attrgetter(path)(self)) is None:
                continue
            if (value := restored(present, snapshot[key])) is not present:
                owner, _, name = path.rpartition(".")
                setattr(attrgetter(owner)(self) if owner else self, name, value)


def _declared(kind: type) -> dict[str, str]:
    """Attribute paths by their keys."""
    entries = " ".join(vars(owner).get("state_fields", "") for owner in kind.__mro__[::-1]).split()
    entries = [each for each in entries if each[0] != "-" and f"-{each}" not in entries]
    return {each.partition("=")[0].lstrip("_"): each.rpartition("=")[2] for each in entries}


@singledispatch
def saved(value: Any) -> Any:
    """A value as a snapshot holds it. `algos` registers torch's types here and in `restored`."""
    if hasattr(value, "snapshot"):
        return value.snapshot()
    return copy.deepcopy(value)


@singledispatch
def restored(present: Any, stored: Any) -> Any:
    """What an attribute that is `present` becomes: itself, if it can take `stored` in place."""
    if hasattr(present, "restore"):
        present.restore(stored)
        return present
    return copy.deepcopy(stored)


@saved.register
def _(value: Table) -> Snapshot:
    return value.copy().columns()


@restored.register
def _(present: Table, stored: Snapshot) -> Table:
    return type(present)(**stored).copy()


@saved.register
def _(value: np.random.Generator) -> Any:
    return value.bit_generator.state


@restored.register
def _(present: np.random.Generator, stored: Any) -> np.random.Generator:
    present.bit_generator.state = stored
    return present


@saved.register(dict)
def _(value: Snapshot) -> Snapshot:
    return {key: saved(each) for key, each in value.items()}


@restored.register(dict)
def _(present: Snapshot, stored: Snapshot) -> Snapshot:
    return {key: restored(present.get(key), each) for key, each in stored.items()}


@saved.register(Counter)
def _(value: Counter[Any]) -> list[Any]:
    return list(value.elements())


@restored.register(Counter)
def _(present: Counter[Any], stored: list[Any]) -> Counter[Any]:
    return Counter(stored)
