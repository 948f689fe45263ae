"""Captures Dahua snapshots, and finds the `snapshot.cgi` index that shows a channel.

Configuration tables are indexed from 0. Snapshots are indexed from 1 on most devices and from 0 on some, and no call
reports which. Some one-based devices also answer index 0, with the first sensor. A channel without a camera may be
rejected like an index that does not exist. A timeout or a 5xx status is no evidence.
"""

import io
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from camtuner.cameras.base import (
    CameraError,
    DeviceBusyError,
    LoginRefusedError,
    NotFoundError,
    TlsError,
    UnusableFrameError,
)
from camtuner.cameras.drivers.dahua_cgi import UNSUPPORTED_STATUSES, describe_response
from camtuner.cameras.drivers.transient_errors import TransientResponseError, retry_transient_errors
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.http import Call, CameraHttp
from camtuner.core.imaging.images import BgrImage

SNAPSHOT_PATH = "/cgi-bin/snapshot.cgi"
RTSP_ADVICE = "If this channel gives no snapshots, set `rtsp` to its stream."
THUMBNAIL_SIZE = (32, 24)
"""The width and height of a thumbnail, in pixels. It is small enough to average out noise and compression."""
SAME_VIEW_TOLERANCE = 2.0
"""The median difference, in 8-bit levels, that two consecutive thumbnails of one sensor stay within."""
DIFFERENT_VIEW_FACTOR = 3.0
"""The factor by which the difference between two sensors must exceed the tolerance.

The difference must also exceed one sensor's change over the same time by this factor.
"""

Size = tuple[int, int]


class Comparison(Enum):
    """Whether two snapshot indexes show the same sensor."""

    SAME = auto()
    DIFFERENT = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class SnapshotSample:
    """The full resolution of a snapshot, and its thumbnail for comparisons."""

    size: Size
    thumbnail: NDArray[np.float32]


@dataclass(frozen=True)
class ProbeResult:
    """The result of one snapshot request. With neither a frame nor a rejection, it is inconclusive."""

    frame: SnapshotSample | None = None
    is_rejected: bool = False
    error: CameraError | None = None


class SnapshotIndexResolver:
    """Makes one attempt to find the snapshot index of the zero-based `channel_index` on a multi-channel device."""

    def __init__(self, http: CameraHttp, channel_index: int, channel_count: int) -> None:
        self._http = http
        self._channel_index = channel_index
        self._channel_count = channel_count
        self._probes: dict[int, ProbeResult] = {}

    def resolve_index(
        self, fetch_encode_table: Callable[[], Mapping[str, str]], fetch_enabled_channels: Callable[[], Collection[int]]
    ) -> int:
        """Returns the `snapshot.cgi` index of the channel. Raises `CameraError` if the evidence is inconclusive."""
        first_index = self._infer_from_responses()
        if first_index is None:
            first_index = self._infer_from_empty_channels(fetch_enabled_channels())
        if first_index is None:
            first_index = self._infer_from_resolutions(fetch_encode_table())
        if first_index is not None:
            return first_index + self._channel_index
        first_error = self._probe_index(0).error
        if first_error and all(probe.error for probe in self._probes.values()):
            raise first_error
        raise CameraError(
            f"Cannot establish which snapshot shows channel {self._channel_index + 1} of {self._channel_count}, so it "
            "is not tuned: this device may count snapshots from 0 or from 1. Set `rtsp` to that channel's stream."
        )

    def _infer_from_responses(self) -> int | None:
        """Infers the snapshot index of the first channel, 0 or 1, from the indexes that the device accepts.

        A zero-based device has index 0, and a one-based device has index `channel_count`. Returns None if the responses
        are inconclusive.
        """
        lowest_probe = self._probe_index(0)
        highest_probe = self._probe_index(self._channel_count)
        if lowest_probe.is_rejected and highest_probe.frame:
            return 1
        if lowest_probe.frame is None:
            # One end is inconclusive. The other suffices if the range of indexes is seen to end at `channel_count`.
            has_evidence = (
                lowest_probe.is_rejected or highest_probe.frame is not None
            ) and not highest_probe.is_rejected
            return 1 if has_evidence and self._probe_index(self._channel_count + 1).is_rejected else None
        if highest_probe.is_rejected and self._channel_index == 0:
            return 0  # Index 0 is the first sensor, also if it is an alias of index 1.
        comparison = self._compare_indexes(0, 1)
        if comparison is Comparison.DIFFERENT or self._probe_index(1).is_rejected:
            return None if highest_probe.frame else 0
        if comparison is not Comparison.SAME:
            return None
        if self._channel_index == 0:
            return 0
        # Index 0 is an alias, unless the device shows one sensor for every index.
        other_indexes = dict.fromkeys((self._channel_index + 1, 2, self._channel_count))
        has_other_sensor = any(self._compare_indexes(1, index) is Comparison.DIFFERENT for index in other_indexes)
        return 1 if has_other_sensor and not highest_probe.is_rejected else None

    def _infer_from_empty_channels(self, enabled_channels: Collection[int]) -> int | None:
        """Infers the snapshot index of the first channel, 0 or 1, from the zero-based `enabled_channels`.

        An image refutes the numbering in which its index is an empty channel. A rejection refutes nothing, because an
        enabled camera may be offline. Returns None unless exactly one numbering is refuted.
        """
        # Some devices return a placeholder image for an empty channel. A zero-based one then has a distinct index 0.
        if not enabled_channels or self._probe_index(max(enabled_channels) + 2).frame:
            return None
        if not self._probe_index(0).is_rejected and self._compare_indexes(0, 1) is not Comparison.SAME:
            return None
        consistent_first_indexes = {0, 1}
        for index in range(1, max(enabled_channels) + 2):
            possible_first_indexes = {first_index for first_index in (0, 1) if index - first_index in enabled_channels}
            if len(possible_first_indexes) == 1 and self._probe_index(index).frame:
                consistent_first_indexes &= possible_first_indexes
        return consistent_first_indexes.pop() if len(consistent_first_indexes) == 1 else None

    def _infer_from_resolutions(self, encode_table: Mapping[str, str]) -> int | None:
        """Infers the snapshot index of the first channel, 0 or 1, from the channels' resolutions in `encode_table`.

        Returns None unless the snapshot sizes are consistent with exactly one of the two numberings.
        """
        sizes_by_channel = _parse_resolutions(encode_table)
        if self._channel_index not in sizes_by_channel:
            return None
        candidate_frames = [self._probe_index(first_index + self._channel_index).frame for first_index in (0, 1)]
        consistent_first_indexes = []
        for first_index in (0, 1):
            is_consistent = all(
                probe.frame.size in sizes_by_channel[index - first_index]
                for index, probe in self._probes.items()
                if probe.frame and index - first_index in sizes_by_channel
            )
            if is_consistent:
                consistent_first_indexes.append(first_index)
        if len(consistent_first_indexes) == 1 and candidate_frames[consistent_first_indexes[0]]:
            return consistent_first_indexes[0]
        return None

    def _compare_indexes(self, index: int, other_index: int) -> Comparison:
        """Returns whether the snapshots at `index` and `other_index` show the same sensor."""
        frame = self._probe_index(index).frame
        other_frame = self._probe_index(other_index).frame
        if frame is None or other_frame is None:
            return Comparison.INCONCLUSIVE
        if frame.size != other_frame.size:
            return Comparison.DIFFERENT
        difference = _measure_difference(frame, other_frame)
        if difference <= SAME_VIEW_TOLERANCE:
            # Featureless frames, as in darkness, match whichever sensors they are from.
            spatial_deviation = float(np.median(np.abs(frame.thumbnail - np.median(frame.thumbnail, axis=(0, 1)))))
            has_detail = spatial_deviation > DIFFERENT_VIEW_FACTOR * SAME_VIEW_TOLERANCE
            return Comparison.SAME if has_detail else Comparison.INCONCLUSIVE
        # The view itself may have changed between the two requests, so both are repeated.
        for repeated_index, earlier_frame in ((index, frame), (other_index, other_frame)):
            later_frame = self._request_index(repeated_index).frame
            if later_frame is None:
                return Comparison.INCONCLUSIVE
            variation = max(_measure_difference(earlier_frame, later_frame), SAME_VIEW_TOLERANCE)
            if difference <= DIFFERENT_VIEW_FACTOR * variation:
                return Comparison.INCONCLUSIVE
        return Comparison.DIFFERENT

    def _probe_index(self, index: int) -> ProbeResult:
        """Returns the result of requesting snapshot `index`. The first result is cached."""
        if index not in self._probes:
            self._probes[index] = self._request_index(index)
        return self._probes[index]

    def _request_index(self, index: int) -> ProbeResult:
        """Requests snapshot `index` without the cache. Only login and TLS errors are raised."""
        try:
            response = _request_snapshot(self._http, index, (400,))
            if _is_error_text(response):
                return ProbeResult(is_rejected=True)
            return ProbeResult(_decode_frame(response))
        except NotFoundError:
            return ProbeResult(is_rejected=True)
        except (LoginRefusedError, TlsError):
            raise
        except CameraError as error:
            return ProbeResult(error=error)


def capture_snapshot(http: CameraHttp, indexes: Sequence[int]) -> BgrImage:
    """Returns the snapshot at the first of `indexes` that gives one, retrying if none does.

    Raises `UnusableFrameError` with the device's error text after the last retry.
    """

    def request_indexes() -> BgrImage:
        """Requests each of `indexes` once, and returns the first image."""
        response = b""
        for index in indexes:
            response = _request_snapshot(http, index, UNSUPPORTED_STATUSES)
            if not _is_error_text(response):
                return decode_snapshot(response)
        raise TransientResponseError(describe_response(response))

    try:
        return retry_transient_errors(request_indexes)
    except DeviceBusyError as error:
        raise UnusableFrameError(f"{http.config.url} refused a snapshot ({error}). {RTSP_ADVICE}") from None


def _request_snapshot(http: CameraHttp, index: int, handled_statuses: Sequence[int]) -> bytes:
    """Returns the response of `snapshot.cgi` for `index`: a JPEG, or an error text."""
    try:
        return http.send(Call(SNAPSHOT_PATH, {"channel": index}, is_frame=True, handled_statuses=handled_statuses))
    except UnusableFrameError as error:
        raise UnusableFrameError(f"{error} {RTSP_ADVICE}") from None


def _is_error_text(response: bytes) -> bool:
    """Returns whether `response` is the text with which a Dahua device refuses a request."""
    return response.lstrip().startswith(b"Error")


def _decode_frame(jpeg: bytes) -> SnapshotSample:
    """Returns the full resolution and a thumbnail of `jpeg`."""
    thumbnail = cv2.resize(decode_snapshot(jpeg), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    with JpegImageFile(io.BytesIO(jpeg)) as image:
        return SnapshotSample(image.size, thumbnail.astype(np.float32))


def _measure_difference(frame: SnapshotSample, other_frame: SnapshotSample) -> float:
    """Returns the median absolute difference of the two thumbnails, in 8-bit levels.

    The median ignores moving subjects and the timestamp overlay.
    """
    return float(np.median(np.abs(frame.thumbnail - other_frame.thumbnail)))


def _parse_resolutions(encode_table: Mapping[str, str]) -> dict[int, set[Size]]:
    """Returns the sizes of each channel's snapshots and main stream, since models take snapshots from either."""
    sizes_by_channel: dict[int, set[Size]] = {}
    for key, text in encode_table.items():
        match = re.fullmatch(r"(Encode\[(\d+)]\.(?:Snap|Main)Format\[0]\.Video\.)(Width|resolution)", key)
        if match is None:
            continue
        size_text = f"{text}x{encode_table.get(f'{match[1]}Height')}" if match[3] == "Width" else text
        if size := re.fullmatch(r"(\d+)x(\d+)", size_text):
            sizes_by_channel.setdefault(int(match[2]), set()).add((int(size[1]), int(size[2])))
    return sizes_by_channel
