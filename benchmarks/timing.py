"""Adding up the time that is spent in a method."""

import time
from collections import Counter
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock


def timing(owner: Any, method: str, spent: Counter[str], kind: str) -> AbstractContextManager:
    """While it lasts, each call's seconds are added to `spent[kind]`."""
    function = getattr(owner, method)

    def timed(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments, **options)
        spent[kind] += time.perf_counter() - began
        return result

    return mock.patch.object(owner, method, timed)
