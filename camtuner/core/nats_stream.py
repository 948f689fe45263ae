"""The NATS connection and message format, shared by the publisher and the subscriber of a frame stream."""

import asyncio
import math
import re
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import bson
import nats.errors
from bson.errors import BSONError
from nats.aio.client import Client

from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.imaging.images import BgrImage, shrink_image
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.tls import create_client_context, describe_tls_failure

TLS_FAILURES = (ssl.SSLError, nats.errors.SecureConnWantedError)


class BrokerError(CamtunerError):
    """The connection to the NATS server failed."""


@dataclass(frozen=True)
class Broker:
    """The address and credentials of a NATS server."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    certificate_sha256: str | None = None
    """If this or `ca_file` is set, the connection must use TLS."""

    @asynccontextmanager
    async def connect(self, timeout_s: float) -> AsyncIterator[Client]:
        """Yields a connected client. Raises `BrokerError` if the connection fails, also within the `with` block.

        The client does not reconnect, because it would then deliver stale frames.
        """
        client = Client()
        client_errors: list[Exception] = []
        requires_tls = bool(self.ca_file or self.certificate_sha256)

        async def record_error(error: Exception) -> None:
            """Appends the NATS client's `error` to `client_errors`. The default callback would log a traceback."""
            client_errors.append(error)

        try:
            async with asyncio.timeout(timeout_s):
                await client.connect(
                    self.url,
                    user=self.username,
                    password=self.password,
                    tls=create_client_context(self.ca_file, self.certificate_sha256) if requires_tls else None,
                    error_cb=record_error,
                    connect_timeout=math.ceil(timeout_s),
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                )
            yield client
        except (nats.errors.Error, OSError, ValueError) as error:
            raise BrokerError(self._describe_errors([error, *client_errors])) from None
        finally:
            with suppress(nats.errors.Error, OSError):
                async with asyncio.timeout(timeout_s):
                    await client.close()

    def _describe_errors(self, errors: Sequence[Exception]) -> str:
        """Returns the cause and the remedy of a failed connection, from all `errors` that the client reported."""
        tls_error = next((error for error in errors if isinstance(error, TLS_FAILURES)), None)
        if isinstance(tls_error, nats.errors.SecureConnWantedError):
            return f"The NATS server at {self.url} offers no TLS, so nothing was sent. Turn TLS on there."
        if tls_error:
            return (
                f"TLS to the NATS server at {self.url} failed ({describe_tls_failure(tls_error)}). "
                "To trust its certificate, set `ca_file` or `certificate_sha256` under `nats`."
            )
        if any(re.search("authorization|permissions", f"{error} {error!r}", re.IGNORECASE) for error in errors):
            return f"The NATS server at {self.url} refused the login. Correct the user's name, password or permissions."
        return f"No NATS server answers at {self.url}. Start it, or correct the address."


def encode_frame_message(frame_number: int, image: BgrImage, timestamp_s: float, max_bytes: int) -> bytes:
    """Returns a BSON message with `image` as a JPEG, downscaled until the message has at most `max_bytes`.

    A NATS server accepts 1 MB by default, which a noisy 4K frame exceeds. Raises `InvalidInputError` if even one pixel
    does not fit.
    """
    while True:
        message = bson.encode({"frame_number": frame_number, "frame": encode_jpeg(image), "timestamp": timestamp_s})
        if len(message) <= max_bytes:
            return message
        pixel_count = image[..., 0].size
        if pixel_count == 1:
            raise InvalidInputError(f"The NATS server takes only {max_bytes} bytes a message. Raise its max_payload.")
        image = shrink_image(image, max(pixel_count // 4, 1))


def extract_jpeg(message: bytes) -> bytes | None:
    """Returns the JPEG of a BSON frame message, or None if `message` is malformed."""
    try:
        frame = bson.decode(message).get("frame")
    except BSONError:
        return None
    return frame if isinstance(frame, bytes) else None
