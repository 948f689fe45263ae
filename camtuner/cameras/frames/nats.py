"""Frames from a NATS subject."""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress

from nats.aio.msg import Msg

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.config.servers import NatsConfig
from camtuner.core.imaging.images import BgrImage
from camtuner.core.nats_stream import Broker, BrokerError, extract_jpeg

MAX_BUFFERED_MESSAGES = 64
"""The number of recent JPEGs that are kept, in case the newest ones turn out to be incomplete."""


def create_broker(stream: NatsConfig, password: str | None) -> Broker:
    """Returns the NATS connection settings for the configured `stream`."""
    return Broker(stream.url, stream.username, password, stream.ca_file, stream.certificate_sha256)


class NatsFrameSource:
    """Captures frames from a NATS subject.

    It subscribes separately for each frame, so no frame is a stale one from a queue, and none is received between
    captures.
    """

    def __init__(self, broker: Broker, subject: str, timeout_s: float) -> None:
        self._broker = broker
        self._subject = subject
        self._timeout_s = timeout_s

    def capture_frame(self) -> BgrImage:
        """Connects to the NATS server, and returns a newly published frame as a BGR image. Raises `CameraError`."""
        try:
            return asyncio.run(self._receive_frame())
        except BrokerError as error:
            raise CameraError(str(error)) from None

    async def _receive_frame(self) -> BgrImage:
        """Subscribes, and returns the newest decodable frame. Raises `CameraError` if none arrives in `timeout_s`."""
        jpegs: deque[bytes] = deque(maxlen=MAX_BUFFERED_MESSAGES)
        jpeg_arrived = asyncio.Event()
        message_count = 0
        deadline_s = time.monotonic() + self._timeout_s

        async def handle_message(message: Msg) -> None:
            """Counts the NATS `message` and, if it contains a JPEG, buffers that and wakes the waiting receiver."""
            nonlocal message_count
            message_count += 1
            if jpeg := extract_jpeg(message.data):
                jpegs.append(jpeg)
                jpeg_arrived.set()

        async with self._broker.connect(self._timeout_s) as client:
            await client.subscribe(self._subject, cb=handle_message)
            # The library's calls get no outer timeout, because they have their own and may suppress a cancellation.
            while (remaining_s := deadline_s - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(jpeg_arrived.wait(), remaining_s)
                # After this round trip, the remaining messages of a burst have arrived.
                await client.flush(math.ceil(self._timeout_s))
                jpeg_arrived.clear()
                while jpegs:
                    with suppress(CameraError):
                        return decode_snapshot(jpegs.pop())
            if client.last_error:
                raise client.last_error
        source = f"{self._subject} at {self._broker.url}"
        if message_count:
            raise CameraError(
                f"Messages on {source} hold no frame. Each must be BSON, with a whole JPEG under `frame`."
            )
        raise CameraError(
            f"No frame came on {source} in {self._timeout_s:g} s. Start the publisher, or correct `subject`."
        )
