"""The client of the estimator service."""

import json
import math
from collections.abc import Mapping, Sequence

import zmq

from camtuner.core.errors import CamtunerError
from estimators.quality.blend import BlendedEstimate, blend_estimates
from estimators.quality.catalogue import Estimate
from estimators.quality.views import Views
from estimators.service.keys import CurveKey
from estimators.service.protocol import MAX_BATCH_SIZE, NAME_SEPARATOR, VERSION

MAX_REPLY_BYTES = 64 * 1024


class EstimatorError(CamtunerError):
    """The estimator service is unreachable, rejected a request, or sent an invalid reply."""


class EstimatorClient:
    """Requests quality estimates from the estimator service. It is not thread-safe."""

    def __init__(
        self, address: str, weights: Mapping[str, float], timeout_s: float = 5.0, key: CurveKey | None = None
    ) -> None:
        """Stores the estimator service's address, timeout and key. It does not connect until the first request.

        `weights` maps the name of each analytic to request to its weight in the blended estimate.
        """
        self._address = address
        self._weights = weights
        self._timeout_s = timeout_s
        self._key = key
        self._socket: zmq.Socket[bytes] | None = None

    def estimate(self, views: Sequence[Views]) -> list[BlendedEstimate]:
        """Requests quality estimates from the service in batches, and returns each image's weighted mean.

        The mean is over the analytics. Raises `EstimatorError` if a request fails.
        """
        batches = (views[start : start + MAX_BATCH_SIZE] for start in range(0, len(views), MAX_BATCH_SIZE))
        return [estimate for batch in batches for estimate in self._request_estimates(batch)]

    def close(self) -> None:
        """Closes the socket. The next request opens a new one."""
        if self._socket is not None:
            self._socket.close()
        self._socket = None

    def _request_estimates(self, batch: Sequence[Views]) -> list[BlendedEstimate]:
        """Sends `batch` in one request, connecting first if necessary, and returns each image's blended estimate.

        Raises `EstimatorError` on an error reply, an invalid reply or a timeout. A timeout also closes the socket.
        """
        self._socket = self._socket or self._connect()
        socket = self._socket
        encoded_names = NAME_SEPARATOR.join(self._weights).encode()
        analytic_count = len(self._weights)
        try:
            socket.send_multipart([VERSION, encoded_names, b"".join(views.tobytes() for views in batch)])
            reply = socket.recv_multipart()[0]
        except zmq.Again:
            self.close()  # A new socket cannot receive this request's late reply as the reply to the next request.
            raise EstimatorError(
                f"The estimator at {self._address} did not answer in {self._timeout_s:g} s. "
                "Start `camtuner estimator serve` there, or correct `estimator` and `estimator_key`."
            ) from None
        estimates = self._parse_reply(reply, len(batch) * analytic_count)
        return [
            blend_estimates(estimates[start : start + analytic_count], self._weights)
            for start in range(0, len(estimates), analytic_count)
        ]

    def _connect(self) -> zmq.Socket[bytes]:
        """Returns a new ZeroMQ REQ socket that is connected to the service, with CURVE encryption if there is a key.

        Raises `EstimatorError` if the address is invalid.
        """
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        socket.linger = 0
        socket.maxmsgsize = MAX_REPLY_BYTES
        timeout_ms = round(1000 * self._timeout_s)
        socket.rcvtimeo = timeout_ms
        socket.sndtimeo = timeout_ms
        if self._key:
            self._key.configure_socket(socket)
        try:
            socket.connect(self._address)
        except zmq.ZMQError as error:
            socket.close()
            raise EstimatorError(f"Cannot use {self._address} ({error.strerror}). Correct `estimator`.") from error
        return socket

    def _parse_reply(self, reply: bytes, expected_count: int) -> list[Estimate]:
        """Returns the score and quality estimates in the service's JSON `reply`.

        Raises `EstimatorError` if it reports an error, or does not have exactly `expected_count` finite estimates.
        """
        try:
            document = json.loads(reply)
            if "error" in document:
                raise EstimatorError(f"The estimator at {self._address} refused: {document['error']}")
            estimates = [Estimate(float(score), float(quality)) for score, quality in document["estimates"]]
        except (ValueError, TypeError, KeyError):
            estimates = []
        if len(estimates) != expected_count or not math.isfinite(sum(map(sum, estimates))):
            raise EstimatorError(f"The reply from {self._address} is not a set of estimates. Correct `estimator`.")
        return estimates
