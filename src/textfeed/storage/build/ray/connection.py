"""Joins a Ray cluster, or starts a local one that neither listens on the network nor calls out."""

import contextlib
import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any
from unittest.mock import patch

from textfeed._base.extras import require, require_tested
from textfeed.errors import ClusterError

_SECONDS_TO_ANSWER = 20
_connecting = threading.Lock()
# From the address that Ray reports for a cluster to the one that the user gave for it.
_joined_by: dict[str, str] = {}


def connect(address: str | None, cores: int | None) -> Any:
    """The `ray` module, connected. It stays so until the process ends, so later builds start at once."""
    ray = require("ray", 'executor="ray"')
    with _connecting:
        if not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            with _keeping_sigterm_handler():
                if address == "local":
                    _on_lasting_thread(lambda: _start_on_loopback(ray, cores))
                else:
                    _join(ray, address)
            _joined_by[ray.get_runtime_context().gcs_address] = address
        elif address not in (None, "auto"):
            current = ray.get_runtime_context().gcs_address
            if address not in (current, _joined_by.get(current)):
                raise ClusterError(
                    f"address={address!r} cannot be joined: this process is connected to the Ray cluster at "
                    f"{current}. Leave address= out to use that one, or call ray.shutdown() first"
                )
    return ray


@contextlib.contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` replaces the handler, so a preempted trainer would no longer save its checkpoint."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _on_lasting_thread(start: Callable[[], None]) -> None:
    """On Linux, Ray's processes are killed when the thread that started them ends."""
    if threading.current_thread() is threading.main_thread():
        start()
        return
    started: Future[None] = Future()

    def start_and_stay() -> None:
        try:
            start()
        except BaseException as error:
            started.set_exception(error)
        else:
            started.set_result(None)
            threading.Event().wait()

    threading.Thread(target=start_and_stay, name="textfeed-ray", daemon=True).start()
    started.result()


def _join(ray: Any, address: str) -> None:
    try:
        if named := re.fullmatch(r"\[?([^/]+?)\]?:(\d{1,5})", address):  # Ray would try for many minutes.
            socket.create_connection((named[1], int(named[2])), _SECONDS_TO_ANSWER).close()
        ray.init(address, logging_level=logging.WARNING)
    except ValueError as error:
        raise ClusterError(f"address= is a Ray cluster's host:port, or 'auto': {error}") from None
    except (OSError, ray.exceptions.RayError) as error:
        raise ClusterError(f"the Ray cluster at {address} could not be joined: {error}") from None


def _start_on_loopback(ray: Any, cores: int | None) -> None:
    """Ray has no arguments for this. Joining a running cluster needs only its public API."""
    require_tested("ray", "Starting a local Ray cluster")
    with (
        _environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        # Else it looks for the route to a public address, and listens on every interface.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even without a dashboard and usage statistics, this server asks the clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
    ):
        # Ray asks a metadata address about any TPU that it finds.
        ray.init("local", num_cpus=cores, num_gpus=0, resources={"TPU": 0}, logging_level=logging.WARNING)


@contextlib.contextmanager
def _environment(**values: str) -> Iterator[None]:
    """Set variables for Ray's processes. `patch.dict` would undo Ray's own too, and briefly clear all."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
