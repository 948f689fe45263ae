"""The time limits of an RTSP session.

FFmpeg reports a timeout as invalid data, an I/O error or the end of the stream, depending on when it occurs. The
watchdog therefore enforces the limits itself, and names the cause from the traffic that the relay has seen.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from camtuner.cameras.base import CameraError, UnusableFrameError
from camtuner.cameras.connection import Deadline
from camtuner.cameras.frames.interruption import CaptureInterruptedError
from camtuner.cameras.frames.rtsp_relay import RtspRelay

CHECK_INTERVAL_S = 0.05


@dataclass
class RtspWatchdog:
    """Aborts the session of `relay` if the server is silent, if no key frame comes, or once `should_stop` is True."""

    relay: RtspRelay
    key_frame_timeout_s: float
    should_stop: Callable[[], bool]
    is_timeout_configurable: bool
    has_key_frame: bool = False
    """The reader sets it at the first key frame, which ends `key_frame_timeout_s`."""
    _key_frame_deadline: Deadline | None = None

    @contextmanager
    def monitor_session(self) -> Iterator[None]:
        """Checks the session on a background thread for the duration of the `with` block."""
        finished_event = threading.Event()
        threading.Thread(target=self._run_checks, args=(finished_event,), daemon=True).start()
        try:
            yield
        finally:
            finished_event.set()

    def _run_checks(self, finished_event: threading.Event) -> None:
        """Checks the session every `CHECK_INTERVAL_S`, until it has aborted it or `finished_event` is set."""
        while not finished_event.wait(CHECK_INTERVAL_S):
            if error := self._find_error():
                self.relay.abort_session(error)
                return

    def _find_error(self) -> Exception | None:
        """Returns the reason to abort the session now, or None."""
        if self.should_stop():
            return CaptureInterruptedError()
        if self.relay.silence_deadline.has_expired():
            return self._create_silence_error()
        if self.has_key_frame or not self.relay.has_video:
            return None
        self._key_frame_deadline = self._key_frame_deadline or Deadline(self.key_frame_timeout_s)
        if not self._key_frame_deadline.has_expired():
            return None
        return CameraError(
            f"No key frame came from {self.relay.server} in {self.key_frame_timeout_s:g} s of video. "
            "Shorten the camera's key-frame interval, or turn off its smart codec (H.264+ or H.265+)."
        )

    def _create_silence_error(self) -> UnusableFrameError:
        """Returns the timeout error for the stage of the session at which the server became silent."""
        relay = self.relay
        duration = f"{relay.timeout_s:g} s"
        if relay.has_video:
            description = f"The video from {relay.server} stopped for {duration}."
        elif relay.is_playing:
            description = (
                f"No key frame came from {relay.server} in {duration}: it opened the stream, and sent no video."
            )
        else:
            description = f"No key frame came from {relay.server} in {duration}: it did not answer {relay.last_method}."
        timeout_advice = ", or raise `timeout_s`" if self.is_timeout_configurable else ""
        return UnusableFrameError(f"{description} Check the camera and the network{timeout_advice}.")
