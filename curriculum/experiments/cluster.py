"""Starting or joining Ray."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from goal_curriculum.core.errors import InputError, require

LOCAL_OPTIONS = {
    # Despite its name, this binds Ray to 127.0.0.1 on Linux too. Ray reads it when imported.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # By default workers yield to every other process, and on a busy machine barely run.
    "RAY_worker_niceness": "0",
}


@contextmanager
def private_instance() -> Iterator[None]:
    """Ray nodes that are started within this can be reached from no other machine, and reach none.

    Ray's API server asks the clouds' metadata addresses where it runs, even with the dashboard and
    usage statistics off. No option prevents that, and nothing here needs that server.
    """
    with patch.dict(os.environ, LOCAL_OPTIONS), patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def connected(address: str = "", cpus: int | None = None) -> Iterator[Any]:
    """The `ray` module, joined to the cluster at `address`, or else to a new local instance.

    A program that has called `ray.init` itself keeps its connection.
    """
    require(find_spec("ray"), "this needs Ray: pip install 'goal-curriculum[cluster]'")
    with nullcontext() if address else private_instance():
        import ray

        if is_ours := not ray.is_initialized():
            local = {"address": "local", "num_cpus": cpus, "include_dashboard": False}
            options: dict[str, Any] = {"address": address} if address else local
            try:
                ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"Ray could not {'join ' + address if address else 'start'}: {error}"
                ) from None
    try:
        yield ray
    finally:
        if is_ours:
            ray.shutdown()
