"""Maps the views of an Axis camera to its sensors.

`camera=N` in an Axis URL selects the view `Image.I<N-1>`, which shows a whole sensor, a part of one, or several.
camtuner's `channel` is the one-based number of a sensor, because the image settings belong to the sensor.
"""

import re

from camtuner.cameras.base import NotFoundError
from camtuner.cameras.drivers.vapix_replies import COMPANION_QUERY, PARAMETERS_PATH, parse_listing
from camtuner.cameras.http import CameraHttp

VIEW_GROUPS = "Image.*.Source,Image.*.Name"
VIEW_SOURCE_PATTERN = re.compile(r"Image\.I(\d{1,3})\.Source")


class CompositeViewError(NotFoundError):
    """The view combines several sensors, so no `channel` corresponds to it."""


def find_view_channel(http: CameraHttp, view_number: int) -> int:
    """Returns the `channel` of the sensor that `camera=<view_number>` shows. Several views may share one channel.

    Raises `NotFoundError` if there is no such view, and `CompositeViewError` if it may show several sensors.
    """
    channel_by_view = _fetch_view_channels(http)
    if view_number not in channel_by_view:
        raise NotFoundError(f"The camera has no view {view_number}. Correct `camera={view_number}` in the stream URL.")
    channel = channel_by_view[view_number]
    if channel is None:
        raise CompositeViewError(
            f"View {view_number} (`camera={view_number}`) may combine several sensors, and each sensor has its own "
            "settings. Add each sensor separately, with its `channel`."
        )
    return channel


def find_full_view_number(http: CameraHttp, channel: int) -> int:
    """Returns the `camera=` number of the first view of the sensor `channel`. Later views may be cropped.

    Raises `NotFoundError` if the sensor has no view.
    """
    view_numbers = [number for number, view_channel in _fetch_view_channels(http).items() if view_channel == channel]
    if not view_numbers:
        raise NotFoundError(f"The camera has no channel {channel}. Correct `channel`.")
    return view_numbers[0]


def _fetch_view_channels(http: CameraHttp) -> dict[int, int | None]:
    """Returns the channel of each view, in ascending order of view number. It is None for a composite view."""
    http.query_if_forbidden = COMPANION_QUERY
    listing = parse_listing(http.get(PARAMETERS_PATH, {"action": "list", "group": VIEW_GROUPS}))
    matches = filter(None, map(VIEW_SOURCE_PATTERN.fullmatch, listing))
    source_by_index = {int(match[1]): listing[match[0]] for match in matches}
    has_several_sensors = len(set(source_by_index.values())) > 1
    channel_by_view: dict[int, int | None] = {}
    for index, source in sorted(source_by_index.items()):
        channel = int(source) + 1 if source.isdecimal() else None
        # A quad view may report sensor 0 as its source. Only the name distinguishes it from a view area of that sensor.
        is_view_area = "view area" in listing.get(f"Image.I{index}.Name", "view area").lower()
        is_composite = has_several_sensors and channel == 1 and 1 in channel_by_view.values() and not is_view_area
        channel_by_view[index + 1] = None if is_composite else channel
    return channel_by_view
