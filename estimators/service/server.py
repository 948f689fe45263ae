"""The ZeroMQ service that runs quality estimators."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import zmq

from camtuner.core.errors import InvalidInputError, as_camtuner_error
from estimators.quality import exposure
from estimators.quality.catalogue import resolve_model_paths
from estimators.quality.runtime import QualityModel, estimate_with_models
from estimators.quality.views import VIEWS_SHAPE
from estimators.service.keys import CurveKey
from estimators.service.protocol import (
    MAX_ANALYTIC_COUNT,
    MAX_BATCH_SIZE,
    NAME_SEPARATOR,
    VERSION,
    VIEWS_BYTES,
    is_local_address,
)

STOP_POLL_INTERVAL_MS = 200
"""Interval at which an idle server thread checks whether it must stop."""
MAX_ENVELOPE_BYTES = 1024
"""Allowance for a message's overhead, in addition to a full batch of views."""
MAX_QUEUED_MESSAGES_PER_CLIENT = 2


def load_models(analytics: Iterable[str]) -> dict[str, QualityModel]:
    """Returns the estimators of `analytics` by name, plus the exposure estimator, which all analytics share."""
    paths_by_name = resolve_model_paths([*analytics, str(exposure.MODEL_PATH)])
    return {name: QualityModel(path) for name, path in paths_by_name.items()}


@contextmanager
def serve_in_background(models: Mapping[str, QualityModel], address: str, key: CurveKey | None = None) -> Iterator[str]:
    """Serves the quality estimators `models` over ZeroMQ until the context exits, and yields the bound address.

    The server is a thread, which unlike a process cannot be orphaned and shares its libraries' memory. Raises
    `InvalidInputError` if `address` cannot be bound, or if other hosts can reach it and there is no `key`.
    """
    if key is None and not is_local_address(address):
        raise InvalidInputError(f"Off loopback, {address} needs --key. `camtuner estimator keys` makes it.")
    with _open_authenticated_socket(key) if key else zmq.Context.instance().socket(zmq.REP) as socket:
        socket.linger = 0
        socket.maxmsgsize = MAX_BATCH_SIZE * VIEWS_BYTES + MAX_ENVELOPE_BYTES
        socket.rcvhwm = MAX_QUEUED_MESSAGES_PER_CLIENT
        socket.sndhwm = MAX_QUEUED_MESSAGES_PER_CLIENT
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            raise InvalidInputError(
                f"Cannot listen on {address} ({error.strerror}). Give a free tcp://IP:PORT."
            ) from error
        bound_address = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        stop_event = threading.Event()
        thread = threading.Thread(
            target=_serve_requests, args=(socket, models, stop_event), name="estimator", daemon=True
        )
        thread.start()
        try:
            yield bound_address
        finally:
            stop_event.set()
            thread.join()


@contextmanager
def _open_authenticated_socket(key: CurveKey) -> Iterator[zmq.Socket[bytes]]:
    """Yields an encrypted REP socket that accepts only the client whose public key is `key.peer`.

    Without an authenticator, CURVE would accept any client that knows the server's public key.
    """
    from zmq.auth.thread import ThreadAuthenticator

    with zmq.Context() as context:
        authenticator = ThreadAuthenticator(context)
        authenticator.start()
        authenticator.configure_curve_callback("*", key)
        try:
            with context.socket(zmq.REP) as socket:
                key.configure_socket(socket)
                yield socket
        finally:
            authenticator.stop()


def _serve_requests(socket: zmq.Socket[bytes], models: Mapping[str, QualityModel], stop_event: threading.Event) -> None:
    """Replies in JSON to each estimate request on `socket` until `stop_event` is set.

    An exception in one request becomes an error reply, and does not end the loop.
    """
    while not stop_event.is_set():
        if socket.poll(STOP_POLL_INTERVAL_MS):
            request = socket.recv_multipart()
            try:
                reply = _handle_request(request, models)
            except Exception as error:  # noqa: BLE001 (one request must not end the service for every camera)
                reply = {"error": str(as_camtuner_error(error))}
            socket.send_json(reply)


def _handle_request(request: list[bytes], models: Mapping[str, QualityModel]) -> dict[str, Any]:
    """Returns the JSON reply to `request`: the estimates, or an error for a malformed request or unknown analytic."""
    if len(request) != 3 or request[0] != VERSION or len(request[2]) % VIEWS_BYTES:
        return {"error": f"it speaks {VERSION.decode()} only. Run the same version of camtuner on both sides."}
    names = request[1].decode(errors="replace").split(NAME_SEPARATOR, MAX_ANALYTIC_COUNT - 1)
    unknown_names = [name[:100] for name in names if name not in models]
    if unknown_names:
        served_names = ", ".join(name for name in models if name != exposure.MODEL_PATH.stem)
        return {"error": f"it serves {served_names}, and not '{unknown_names[0]}'. Start it with --analytics for that."}
    batch = np.frombuffer(request[2], np.uint8).reshape(-1, *VIEWS_SHAPE)
    requested_models = [models[name] for name in names]
    return {"estimates": [estimate for views in batch for estimate in estimate_with_models(requested_models, views)]}
