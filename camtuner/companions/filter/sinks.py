"""The destinations of kept frames: a directory, a CSV file or a NATS subject."""

import csv
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from camtuner.companions.filter.sources import TimedFrame
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import create_private_directory, write_output_file
from camtuner.core.imaging.jpeg import encode_jpeg

if TYPE_CHECKING:
    from camtuner.core.nats_stream import Broker

NATS_TIMEOUT_S = 5

Sink = Callable[[TimedFrame, float], None]
"""Receives a kept frame and its embedding distance from the previous kept frame."""


def create_directory_sink(directory: Path) -> Sink:
    """Creates `directory`, and returns a sink that saves each frame there as a JPEG named after its index."""

    def save_frame(frame: TimedFrame, _distance: float) -> None:
        """Writes the image of `frame` to `directory`, as a JPEG file named after its zero-padded index."""
        write_output_file(directory / f"{frame.frame_index:08}.jpg", encode_jpeg(frame.image, 95))

    create_private_directory(directory)
    return save_frame


@contextmanager
def open_csv_sink(path: Path, existing_row_count: int) -> Iterator[Sink]:
    """Yields a sink that writes each frame's index, time and distance to the CSV file at `path`, flushing every row.

    When a run resumes, the file is truncated to its header and `existing_row_count` rows, and is then appended to.
    """

    def write_row(frame: TimedFrame, distance: float) -> None:
        """Writes a CSV row of the frame's index, its time and its embedding `distance`, which is blank for frame 0."""
        csv.writer(file).writerow(
            [frame.frame_index, f"{frame.time_s:.3f}", f"{distance:.3f}" if frame.frame_index else ""]
        )

    try:
        if existing_row_count:
            with path.open("rb") as existing_file:
                retained_bytes = sum(len(existing_file.readline()) for _ in range(existing_row_count + 1))
            os.truncate(path, retained_bytes)
        with path.open("a" if existing_row_count else "w", buffering=1, newline="") as file:
            if not existing_row_count:
                csv.writer(file).writerow(["frame", "time_s", "distance"])
            yield write_row
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {path} ({error.strerror}). Free some disk space, or choose another --csv."
        ) from error


def create_nats_sink(broker: "Broker", subject: str, print_warning: Callable[[str], None] | None) -> Sink:
    """Returns a sink that publishes each frame to `subject`, on a new connection because kept frames are infrequent.

    If `print_warning` is given, a `BrokerError` on any frame but the first is passed to it instead of being raised.
    """
    # These imports take longer than filtering a short clip, so only this sink loads them.
    import asyncio

    from camtuner.core.nats_stream import BrokerError, encode_frame_message

    def send_frame(frame: TimedFrame, _distance: float) -> None:
        """Publishes `frame` to NATS, and blocks until that is done.

        A `BrokerError` is raised for frame 0 or if there is no `print_warning`, and is otherwise printed as a warning.
        """
        try:
            asyncio.run(publish_frame(frame))
        except BrokerError as error:
            if not (print_warning and frame.frame_index):
                raise
            print_warning(f"Frame {frame.frame_index} was not published. {error}")

    async def publish_frame(frame: TimedFrame) -> None:
        """Opens a NATS connection, publishes the encoded `frame` to `subject` and flushes. Raises any client error."""
        async with broker.connect(NATS_TIMEOUT_S) as client:
            message = encode_frame_message(frame.frame_index, frame.image, frame.time_s, client.max_payload)
            await client.publish(subject, message)
            await client.flush(NATS_TIMEOUT_S)
            if client.last_error:
                raise client.last_error

    return send_frame
