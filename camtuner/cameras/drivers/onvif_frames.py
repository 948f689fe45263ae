"""Captures the frames of one ONVIF media profile, from its snapshot URL or else from its RTSP stream."""

from collections.abc import Callable
from functools import partial

from onveef import envelopes, parsers

from camtuner.cameras.base import CameraError, NotFoundError
from camtuner.cameras.drivers.onvif_faults import OnvifFaultError, OnvifRejectionError
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.frames.bursts import BurstReader
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.http import Call, CameraHttp
from camtuner.core.addresses import get_url_host
from camtuner.core.errors import require_extra
from camtuner.core.imaging.images import BgrImage

MAX_READER_FAILURE_COUNT = 3
"""The number of consecutive failures of the selected source after which both sources are tried again."""

FrameReader = Callable[[], BgrImage]


class OnvifFrameSource:
    """Selects the frame source that works for `profile_token`, and keeps it while it works."""

    def __init__(self, http: CameraHttp, session: OnvifSession, profile_token: str) -> None:
        self._http = http
        self._session = session
        self._profile_token = profile_token
        self._frame_reader: FrameReader | None = None
        self._failure_count = 0
        self.burst_reader: BurstReader | None = None
        """The RTSP stream's burst reader if frames come from that stream, and otherwise None."""

    def capture_frame(self) -> BgrImage:
        """Returns a frame. If neither source works, the error has the cause for each source that the camera offers."""
        if self._frame_reader and self._failure_count < MAX_READER_FAILURE_COUNT:
            self._failure_count += 1
            image = self._frame_reader()
            self._failure_count = 0
            return image
        errors = []
        # Snapshots are optional in ONVIF, and some cameras report a URL that does not work.
        for create_reader in (self._create_snapshot_reader, self._create_stream_reader):
            try:
                read_frame, burst_reader = create_reader()
                image = read_frame()
            except CameraError as error:
                errors.append(error)
                continue
            self._frame_reader = read_frame
            self.burst_reader = burst_reader
            self._failure_count = 0
            return image
        raise _merge_errors(*errors)

    def _fetch_media_url(self, build_request: Callable[..., str]) -> str:
        """Returns the snapshot or stream URL that the Media service reports in response to `build_request`.

        Raises `OnvifFaultError` if it reports none.
        """
        response = self._session.call_media_service(partial(build_request, profile_token=self._profile_token))
        if url := parsers.parse_stream_uri(response):
            return url
        raise OnvifRejectionError("The camera reports no snapshot or stream address. Set `rtsp` or `mjpeg`.")

    def _create_snapshot_reader(self) -> tuple[FrameReader, BurstReader | None]:
        """Returns a function that fetches one frame from the camera's snapshot URL, and no burst reader."""
        call = Call(self._fetch_media_url(envelopes.media_get_snapshot_uri), alias="snapshot address", is_frame=True)
        return lambda: decode_snapshot(self._http.send(call)), None

    def _create_stream_reader(self) -> tuple[FrameReader, BurstReader | None]:
        """Returns the functions that capture one frame and a burst from the camera's RTSP stream."""
        url = self._fetch_media_url(envelopes.media_get_stream_uri)
        with require_extra("onvif"):
            # The video decoder is imported only for cameras that need it.
            from camtuner.cameras.frames.rtsp import create_rtsp_stream, replace_stream_host

        stream = create_rtsp_stream(self._http, replace_stream_host(get_url_host(self._http.config.url), url))
        return stream.capture_frame, stream.read_burst


def _merge_errors(snapshot_error: CameraError, stream_error: CameraError) -> CameraError:
    """Returns the error of the source that is likelier to recover, with the messages of both if both exist.

    The caller's retry policy depends on the error's type, so the type is preserved.
    """
    if isinstance(snapshot_error, OnvifRejectionError):
        return stream_error
    if isinstance(stream_error, OnvifRejectionError):
        return snapshot_error
    error = stream_error if isinstance(snapshot_error, NotFoundError | OnvifFaultError) else snapshot_error
    error.args = (f"Neither frame source works. Stream: {stream_error} Snapshot: {snapshot_error}",)
    return error
