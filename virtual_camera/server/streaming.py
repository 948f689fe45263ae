"""Publishes a virtual camera's frames on NATS, at the footage's frame rate."""

import asyncio
import time
from collections.abc import Callable

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from camtuner.core.nats_stream import Broker, BrokerError, encode_frame_message
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.auto_exposure import NoFrameError

BROKER_TIMEOUT_S = 5
RECONNECT_DELAY_S = 0.5


async def stream_frames(
    camera: VirtualCamera, broker: Broker, subject: str, log_message: Callable[[str], None]
) -> None:
    """Publishes the frames of `camera` to the NATS `subject` until the task is cancelled.

    Raises `BrokerError` if the first connection to `broker` fails. After a later failure, it reconnects.
    """
    has_ever_connected = False
    is_connected = False
    while not _is_task_cancelled():
        try:
            async with broker.connect(BROKER_TIMEOUT_S) as client:
                has_ever_connected = True
                is_connected = True
                log_message(f"Streaming to {subject} at {broker.url}")
                while not _is_task_cancelled():
                    if message := _capture_frame_message(camera, client.max_payload, log_message):
                        await client.publish(subject, message)
                        # Waiting for the broker makes a slow connection skip frames instead of queueing them.
                        await client.flush(BROKER_TIMEOUT_S)
                    next_frame_time_s = camera.playback.next_frame_at_s or 0
                    await asyncio.sleep(next_frame_time_s - time.monotonic())
        except BrokerError as error:
            if not has_ever_connected:
                raise
            if is_connected:
                log_message(f"{error} Streaming goes on when it is back.")
            is_connected = False
            await asyncio.sleep(RECONNECT_DELAY_S)


def _is_task_cancelled() -> bool:
    """Returns whether the current task has a pending cancellation. The NATS client may swallow `CancelledError`."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _capture_frame_message(camera: VirtualCamera, max_bytes: int, log_message: Callable[[str], None]) -> bytes | None:
    """Returns the current frame as a NATS message of at most `max_bytes`, or None if no frame is available.

    Unreadable footage is also reported to `log_message`.
    """
    try:
        image: BgrImage = camera.capture()
    except NoFrameError:
        return None
    except InvalidInputError as error:
        log_message(str(error))
        return None
    return encode_frame_message(camera.playback.frame_index, image, time.time(), max_bytes)
