"""Frames from an RTSP stream."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, dropwhile
from urllib.parse import urlencode, urlsplit

import av
import numpy as np
from av.container import InputContainer

from camtuner.cameras.authentication import Account
from camtuner.cameras.base import CameraError, LoginRefusedError, UnusableFrameError
from camtuner.cameras.frames.bursts import BurstFrame, FrameSelector
from camtuner.cameras.frames.interruption import CaptureInterruptedError, get_stop_condition
from camtuner.cameras.frames.jpeg import MAX_MEGAPIXELS
from camtuner.cameras.frames.mjpeg import BACKLOG_DURATION_S
from camtuner.cameras.frames.rtsp_relay import RtspRelay, StreamForbiddenError, StreamRedirectError
from camtuner.cameras.frames.rtsp_watchdog import RtspWatchdog
from camtuner.cameras.http import MAX_FRAME_MB, CameraHttp, Query
from camtuner.cameras.lockout import Lockout
from camtuner.core.addresses import get_url_host, normalize_rtsp_url
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import WORKING_PIXELS, BgrImage, shrink_image

DEMUXER_OPTIONS = {
    "rtsp_transport": "tcp",  # Over UDP, a lost packet corrupts the image.
    "allowed_media_types": "video",
    "probesize": "32",  # With the default, FFmpeg analyses the stream for several seconds.
    "analyzeduration": "1",
    "fpsprobesize": "0",
}
DECODER_OPTIONS = {"max_pixels": str(MAX_MEGAPIXELS * 10**6)}
KEY_FRAME_TIMEOUT_S = 25.0
"""Seconds of video in which a key frame must come. Smart codecs (H.264+, H.265+) send one every 10 to 20 s."""
RECONNECT_DELAY_S = 1.0
MAX_CONNECTION_ATTEMPTS = 3
"""The maximum number of URLs that are tried in one connection, following redirects and the retry after a 403."""
NO_ACCOUNT = Account()
MAX_LAG_S = 1.0
"""Frames that are delayed by this many seconds more than the minimum observed delay are dropped."""
CLOCK_DRIFT_S = 0.005
"""Seconds per frame by which the minimum observed delay may rise, to follow a camera clock that runs slow."""


@dataclass(frozen=True)
class _Session:
    """One open connection to a stream."""

    container: InputContainer
    watchdog: RtspWatchdog

    def prepare_decoder(self, *, is_strict: bool) -> av.VideoStream:
        """Configures the decoder, and returns the video stream. Raises `CameraError` if there is none to decode.

        With `is_strict`, the decoder has one thread, and fails on damaged data instead of concealing it.
        """
        server = self.watchdog.relay.server
        if not self.container.streams.video:
            raise CameraError(f"The stream at {server} has no video. Correct its address.")
        stream = self.container.streams.video[0]
        if stream.codec_context is None:
            raise CameraError(f"The codec of the stream at {server} is unknown. Set it to H.264, H.265 or MJPEG.")
        options = dict(DECODER_OPTIONS)
        if is_strict:
            stream.codec_context.thread_count = 1
            options["err_detect"] = "explode"
        stream.codec_context.options = {**options}
        return stream

    def iter_packets(self, stream: av.VideoStream) -> "Iterator[av.Packet[av.VideoStream]]":
        """Yields the packets of `stream` indefinitely. When the session ends, it raises the reason."""
        relay = self.watchdog.relay
        for packet in self.container.demux(stream):
            if relay.error:  # After an abort, FFmpeg flushes an incomplete packet.
                break
            if packet.size:
                self.watchdog.has_key_frame |= packet.is_keyframe
                yield packet
        raise relay.error or _create_closed_error(relay)


@dataclass(frozen=True, repr=False)
class RtspStream:
    """The URL and the credentials of an RTSP stream. Each method opens its own connection."""

    url: str
    timeout_s: float
    """The time limit for connecting, for starting the stream, and for each gap in its video."""
    account: Account = NO_ACCOUNT
    lockout: Lockout | None = None
    """The camera's login limiter, if the stream's logins count towards it. With None, the stream creates its own."""
    query_if_forbidden: Query | None = None
    """Query parameters to retry with after a 403."""
    key_frame_timeout_s: float = KEY_FRAME_TIMEOUT_S
    is_timeout_configurable: bool = True
    """Whether `timeout_s` comes from the configuration, so that messages may advise raising it."""

    @property
    def server(self) -> str:
        """The URL without its path, for messages. Some vendors put the password in the path."""
        return f"rtsp://{urlsplit(self.url).netloc}"

    def capture_frame(self) -> BgrImage:
        """Returns the stream's current frame as a BGR image at the working resolution.

        It opens a new connection for each frame, so the frame cannot be a stale one from a queue. The wait for
        a key frame can be ended with `allow_capture_interruption`.
        """
        with self._open_session(get_stop_condition()) as session:
            stream = session.prepare_decoder(is_strict=True)
            latest_frame = None
            for packet in [*_read_packets_from_key_frame(session.iter_packets(stream)), None]:
                for frame in stream.decode(packet):
                    latest_frame = frame
            if latest_frame is None or latest_frame.is_corrupt:
                raise UnusableFrameError(f"The frame from {self.server} is damaged. If this lasts, check the network.")
            return _convert_frame(latest_frame)

    def read_burst(self, intervals_s: Sequence[float], should_stop: Callable[[], bool]) -> Iterator[BurstFrame]:
        """Yields frames at least `intervals_s` apart, starting at the first key frame of one connection.

        Each frame has the stream's own timestamp.
        """
        selector = FrameSelector(intervals_s)
        with suppress(CaptureInterruptedError), self._open_session(should_stop) as session:
            stream = session.prepare_decoder(is_strict=True)
            deadline_s = None
            for packet in dropwhile(lambda packet: not packet.is_keyframe, session.iter_packets(stream)):
                deadline_s = deadline_s or time.monotonic() + self.timeout_s + sum(intervals_s)
                for frame in stream.decode(packet):
                    if frame.time is not None and not frame.is_corrupt and selector.select_frame(frame.time):
                        yield BurstFrame(_convert_frame(frame), frame.time)
                if selector.is_complete or should_stop() or time.monotonic() > deadline_s:
                    return

    def iter_frames(self, report_outage: Callable[[str], None]) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yields full-resolution frames indefinitely, each with its time in seconds since the first frame.

        If the stream fails after the first frame, it passes one message to `report_outage` and keeps reconnecting.
        An earlier failure, or a refused login, raises `CameraError`.
        """
        started_at_s: float | None = None
        is_disconnected = False
        while True:
            offset_s = None
            try:
                for frame, stream_time_s in self._decode_frames():
                    started_at_s = started_at_s or time.monotonic()
                    is_disconnected = False
                    if offset_s is None:
                        offset_s = time.monotonic() - started_at_s - stream_time_s
                    yield frame, stream_time_s + offset_s
            except CameraError as error:
                if started_at_s is None or isinstance(error, LoginRefusedError):
                    raise
                if not is_disconnected:
                    report_outage(f"{error} Processing resumes when the stream is back.")
                is_disconnected = True
                time.sleep(RECONNECT_DELAY_S)

    def _decode_frames(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yields the frames of one connection, each with its stream timestamp in seconds.

        Frames are dropped while the consumer lags by `MAX_LAG_S` or more, so that the delay stays short.
        """
        with self._open_session(lambda: False) as session:
            stream = session.prepare_decoder(is_strict=False)
            min_lag_s = math.inf
            for frame in chain.from_iterable(map(stream.decode, session.iter_packets(stream))):
                session.watchdog.has_key_frame = True  # A stream with intra refresh decodes without one.
                stream_time_s = frame.time or 0.0
                lag_s = time.monotonic() - stream_time_s
                min_lag_s = min(min_lag_s + CLOCK_DRIFT_S, lag_s)
                if lag_s - min_lag_s < MAX_LAG_S:
                    yield frame, stream_time_s

    @contextmanager
    def _open_session(self, should_stop: Callable[[], bool]) -> Iterator[_Session]:
        """Connects, and yields the session. It follows redirects on the same host, and retries a 403 once.

        Raises `CameraError` on failure, and `CaptureInterruptedError` once `should_stop` returns True.
        """
        url = self.url
        extra_query = urlencode(self.query_if_forbidden or {})
        lockout = self.lockout or Lockout(self.server, self.account, timeout_s=self.timeout_s)
        with ExitStack() as stack:
            for remaining_attempt_count in reversed(range(MAX_CONNECTION_ATTEMPTS)):
                relay = RtspRelay(url, self.account, lockout, self.timeout_s)
                try:
                    session = stack.enter_context(self._connect(relay, should_stop))
                    break
                except StreamRedirectError as redirect:
                    if not remaining_attempt_count:
                        raise
                    url = replace_stream_host(get_url_host(url), redirect.url)
                except StreamForbiddenError:
                    if not remaining_attempt_count or extra_query in url:
                        raise
                    separator = "&" if "?" in url else "?"
                    url += f"{separator}{extra_query}"
            yield session

    @contextmanager
    def _connect(self, relay: RtspRelay, should_stop: Callable[[], bool]) -> Iterator[_Session]:
        """Opens the stream through `relay`, and yields the session.

        FFmpeg's errors are replaced, because they quote the URL, which may contain a password.
        """
        watchdog = RtspWatchdog(relay, self.key_frame_timeout_s, should_stop, self.is_timeout_configurable)
        # The watchdog's limits expire first. This one only ends a stream whose packets stop forming frames.
        read_timeout_s = 2 * self.timeout_s + self.key_frame_timeout_s
        with ExitStack() as stack:
            try:
                local_url = stack.enter_context(relay.open_session())
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", None) or "no RTSP answer"
                raise CameraError(
                    f"Cannot read {self.server} ({cause}). Check its address, and that it is on."
                ) from None
            stack.enter_context(watchdog.monitor_session())
            try:
                container = av.open(local_url, format="rtsp", options=DEMUXER_OPTIONS, timeout=read_timeout_s)
                yield _Session(stack.enter_context(container), watchdog)
            except (av.FFmpegError, UnicodeError) as error:
                raise relay.error or _convert_ffmpeg_error(error, relay) from None


def _read_packets_from_key_frame(
    packets: "Iterator[av.Packet[av.VideoStream]]",
) -> "list[av.Packet[av.VideoStream]]":
    """Returns the `packets` from the latest key frame up to a live frame.

    It reads for at least `BACKLOG_DURATION_S`, because a relay may first send a new client its buffered frames. Raises
    `UnusableFrameError` if the result would exceed `MAX_FRAME_MB`.
    """
    retained_packets: list[av.Packet[av.VideoStream]] = []
    retained_byte_count = 0
    live_from_s = time.monotonic() + BACKLOG_DURATION_S
    for packet in dropwhile(lambda packet: not packet.is_keyframe, packets):
        if packet.is_keyframe:
            retained_packets = []
            retained_byte_count = 0
        retained_packets.append(packet)
        retained_byte_count += packet.size
        if retained_byte_count > MAX_FRAME_MB << 20:
            raise UnusableFrameError(f"The stream sent over {MAX_FRAME_MB} MB for one frame. Lower its bit rate.")
        if time.monotonic() >= live_from_s:
            break
    return retained_packets


def _convert_ffmpeg_error(error: Exception, relay: RtspRelay) -> CameraError:
    """Returns the error to raise for FFmpeg's `error` in a session that `relay` did not abort."""
    if relay.has_server_closed:
        return _create_closed_error(relay)
    cause = getattr(error, "strerror", None) or type(error).__name__
    if not relay.is_playing:
        return CameraError(f"Cannot open the stream at {relay.server} ({cause}). Check that its address has video.")
    return UnusableFrameError(f"The stream from {relay.server} is damaged ({cause}). If this lasts, check its codec.")


def _create_closed_error(relay: RtspRelay) -> CameraError:
    """Returns the error for a session of `relay` that the server has ended."""
    if relay.is_playing:
        return UnusableFrameError(f"The stream from {relay.server} has ended. If this lasts, check its source.")
    return CameraError(
        f"{relay.server} closed the connection without answering {relay.last_method}. "
        "Check its address and port, and its limit of sessions."
    )


def _convert_frame(frame: av.VideoFrame) -> BgrImage:
    """Converts a decoded video frame to a BGR image with at most `WORKING_PIXELS`."""
    # Downscaling during the conversion avoids allocating the full-size image.
    scale = min((WORKING_PIXELS / (frame.width * frame.height)) ** 0.5, 1)
    width = round(frame.width * scale)
    height = round(frame.height * scale)
    image = frame.reformat(width, height, "bgr24", interpolation="AREA").to_ndarray()
    return shrink_image(np.ascontiguousarray(image, np.uint8))


def create_rtsp_stream(http: CameraHttp, url: str, stream_password: str | None = None) -> RtspStream:
    """Returns the RTSP stream at `url` for the camera of `http`, with the credentials that apply to it.

    The stream's own login is used if one is configured. Otherwise the camera's login is used, but only if `url` is on
    the camera's host.
    """
    config = http.config
    account = NO_ACCOUNT
    lockout = None
    if config.rtsp_login:
        account = Account(config.rtsp_login.username, stream_password)
        server = config.url if get_url_host(url) == get_url_host(config.url) else f"rtsp://{urlsplit(url).netloc}"
        lockout = Lockout(server, account, timeout_s=config.timeout_s, protocol=config.protocol, channel=config.channel)
    elif get_url_host(url) == get_url_host(config.url):
        account = http.account
        lockout = http.lockout
    account = account._replace(allow_basic=config.allow_basic_over_http)
    return RtspStream(url, config.timeout_s, account, lockout, http.query_if_forbidden)


def replace_stream_host(host: str, reported_url: str) -> str:
    """Returns the RTSP URL that the camera reported, with its host replaced by the known `host`.

    Raises `CameraError` if `reported_url` is not a valid plain RTSP URL.
    """
    try:
        url_parts = urlsplit(reported_url)
        path = f"{url_parts.path}?{url_parts.query}" if url_parts.query else url_parts.path
        escaped_path = path.replace("@", "%40")
        return normalize_rtsp_url(f"{url_parts.scheme}://{host}:{url_parts.port or 554}{escaped_path}")
    except (ValueError, InvalidInputError):
        raise CameraError("The camera names a stream that is not plain RTSP. Set `rtsp` or `mjpeg`.") from None
