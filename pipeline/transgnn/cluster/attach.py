"""Connect this process to a running Ray cluster as a driver."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray

from transgnn.cluster.environment import environment
from transgnn.errors import InputError

CONNECT_SECONDS = 5


def start_driver(address: str, **options: Any) -> None:
    """Call `ray.init` so that Ray prints nothing and the caller's hooks stay in place."""
    on_error, on_terminate = sys.excepthook, signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        sys.excepthook = on_error
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


@contextmanager
def attached(address: str) -> Iterator[None]:
    _check_listening(address)
    with environment({}):
        try:
            start_driver(address)
        except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
            ray.shutdown()
            raise InputError(
                f"cannot join the Ray cluster at {address}: {error}\nRun this on one of its nodes, "
                "with its versions of Ray and Python and its RAY_AUTH_TOKEN, or use "
                "`transgnn submit`."
            ) from None
        try:
            yield
        finally:
            ray.shutdown()


def _check_listening(address: str) -> None:
    """Fail at once where Ray would try for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit() or int(port) > 65535:
        raise InputError(
            f'cluster.address cannot be "{address}".\nGive none, local, or the HOST:PORT that '
            "`ray start` printed. For a dashboard's URL, use `transgnn submit --address URL`."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(
            f"no Ray cluster answers at {address} ({error.strerror or error}).\n"
            "Start one with `ray start --head`, or set cluster.address=local."
        ) from None
