"""Starting or joining Ray. It takes some of Ray's private parts, so only one release will do."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.experiments.building.cores import usable_cores

RAY_RELEASE = "2.61"
LOCAL_OPTIONS = {
    # Despite its name, this binds Ray to 127.0.0.1 on Linux too. Ray reads it when imported.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # By default workers yield to every other process, and on a busy machine barely run.
    "RAY_worker_niceness": "0",
}
LOOPBACK = "127.0.0.1", "localhost", "::1"
CONNECT_SECONDS = 20
GUEST_STORE_BYTES = 2**30


@contextmanager
def private_instance() -> Iterator[None]:
    """Ray nodes that are started within this can be reached from no other machine, and reach none.

    Ray's API server asks the clouds' metadata addresses where it runs, even with the dashboard and
    usage statistics off. No option prevents that, and nothing here needs that server.
    """
    with (
        # The variable is for Ray's other processes. This one may have imported Ray long ago.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
        patch.dict(os.environ, LOCAL_OPTIONS),
    ):
        yield


@contextmanager
def connected(address: str = "", cpus: int | None = None) -> Iterator[Any]:
    """The `ray` module, joined to the cluster at `address`, or else to a new local instance.

    A program that has called `ray.init` itself keeps its connection.
    """
    require(find_spec("ray"), "this needs Ray: pip install 'goal-curriculum[cluster]'")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            require(
                ray.__version__.startswith(f"{RAY_RELEASE}."),
                f"this needs Ray {RAY_RELEASE}, not {ray.__version__}: "
                f"pip install 'ray=={RAY_RELEASE}.*'",
            )
            try:
                _connect(address, cpus, stack)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"Ray could not {'join ' + address if address else 'start'}: {error}"
                ) from None
        yield ray


def _connect(address: str, cpus: int | None, stack: ExitStack) -> None:
    import ray
    from ray._common.network_utils import parse_address
    from ray._private.utils import get_num_cpus

    # Ray counts a container's quota, but not the cores that the process is confined to.
    cpus = cpus or min(usable_cores(), int(get_num_cpus(override_docker_cpu_warning=True)))
    local = {"address": "local", "num_cpus": cpus, "include_dashboard": False}
    options: dict[str, Any] = {"address": address} if address else local
    head = None if "://" in address else parse_address(address)
    with ExitStack() as starting:
        # Under `uv run`, Ray would upload the working directory and build an environment in it.
        starting.enter_context(
            patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        )
        if not address or (head and head[0] in LOOPBACK):
            starting.enter_context(private_instance())
        if head:
            # Ray would try for minutes.
            socket.create_connection((head[0], int(head[1])), CONNECT_SECONDS).close()
            stack.enter_context(_as_a_node(address))
        ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
        stack.callback(ray.shutdown)


@contextmanager
def _as_a_node(address: str) -> Iterator[None]:
    """A program can reach a cluster only through a node on its own machine. Where there is none,
    one with no CPUs joins for the while, as by `ray start --address ADDRESS --num-cpus 0`."""
    from ray._private import node, parameter, services

    members = services.GcsClient(address=address).get_all_node_info(timeout=CONNECT_SECONDS)
    if {member.hex() for member in members} & services.find_node_ids():
        yield
        return
    options = parameter.RayParams(
        gcs_address=address,
        node_ip_address=services.get_node_ip_address(address),
        num_cpus=0,
        num_gpus=0,
        object_store_memory=GUEST_STORE_BYTES,
    )
    guest = node.Node(options, head=False, shutdown_at_exit=False)
    try:
        yield
    finally:
        guest.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)
