"""Tracks whether Frigate sees motion on each camera, from its MQTT messages and its list of events in progress."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from camtuner.cameras.base import CameraError, DeviceBusyError, LoginRefusedError
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.camera import CameraConfig
from camtuner.integrations.frigate.setup import fetch_frigate_setup
from camtuner.integrations.frigate.tracks import FrigateTracks

POLL_INTERVAL_S = 1.0
RETRY_DELAY_S = 5.0
RATE_LIMIT_RETRY_DELAY_S = 60.0
LOGIN_RETRY_DELAY_S = 300.0
SETUP_REFRESH_INTERVAL_S = 60.0
"""The maximum age of Frigate's configuration. From 0.18, its masks, zones and profiles change without a restart."""
MESSAGE_TIMEOUT_S = 90.0
"""The time after its last MQTT message at which an object stops counting as moving.

Frigate publishes an update for each object at least once a minute.
"""
PLATE_READ_TIMEOUT_S = 3.0
"""The time for which a plate counts as moving after Frigate has read it. It is the default of `lpr.expire_time`.

A `type: lpr` camera that tracks no objects publishes no other message about its plates.
"""
STATIONARY_TIMEOUT_S = 30.0
"""The time after which a listed object whose path has not grown counts as stationary.

The list of events does not report motion, and a parked car stays in it.
"""
PATHLESS_TIMEOUT_S = 120.0
"""The time for which a listed object without a path counts as moving. Frigate stores paths only from 0.16."""


class FrigateMotionTracker:
    """The objects that Frigate reports as moving. Any thread may query it.

    Without reports from Frigate nothing counts as moving, so that a failure of Frigate does not stop the tuning.
    """

    def __init__(self) -> None:
        self.topic_prefix: str | None = None
        """The prefix of Frigate's MQTT topics. None until it has been read from Frigate's configuration."""
        self.tracks = FrigateTracks()
        self._mqtt_expiries_s: dict[tuple[str, str], float] = {}
        """The monotonic time until which each object counts as moving, by camera name and object ID or label."""
        self._polled_objects: dict[tuple[str, str], tuple[object, float]] = {}
        """The path and the same expiry time of each object in the list of events, by camera name and object ID."""

    def has_motion(self, camera_name: str) -> bool:
        """Returns whether any object is moving on the camera that Frigate calls `camera_name`."""
        now_s = time.monotonic()
        mqtt_expiries = list(self._mqtt_expiries_s.items())
        polled_expiries = [(key, expiry_s) for key, (_, expiry_s) in self._polled_objects.items()]
        return any(name == camera_name and now_s < expiry_s for (name, _), expiry_s in mqtt_expiries + polled_expiries)

    @property
    def topics(self) -> set[str]:
        """The MQTT topic filters whose messages `handle_message` needs. Empty until `topic_prefix` is known."""
        if not self.topic_prefix:
            return set()
        suffixes = ("events", "tracked_object_update", "+/+/active", "available")
        return {f"{self.topic_prefix}/{suffix}" for suffix in suffixes}

    def handle_message(self, topic: str, payload: bytes) -> None:
        """Updates the moving objects and `tracks` from one of Frigate's MQTT messages. A malformed one is ignored."""
        now_s = time.monotonic()
        with suppress(ValueError, LookupError, TypeError):
            match topic.removeprefix(f"{self.topic_prefix}/").split("/"):
                case ["events"]:
                    event = json.loads(payload)
                    object_fields = event["after"]
                    self.tracks.add_object(object_fields)
                    is_moving = event["type"] != "end" and not object_fields["stationary"]
                    key = (object_fields["camera"], object_fields["id"])
                    expiry_s = now_s + MESSAGE_TIMEOUT_S if is_moving else now_s
                case ["tracked_object_update"]:
                    update = json.loads(payload)
                    if update["type"] != "lpr":
                        return
                    self.tracks.add_plate_read(update)
                    key = (update["camera"], f"{update['id']}/plate")
                    expiry_s = now_s + PLATE_READ_TIMEOUT_S
                case [camera_name, label, "active"]:
                    key = (camera_name, label)
                    expiry_s = now_s + MESSAGE_TIMEOUT_S if int(payload) else now_s
                case _:  # The `available` topic: Frigate has stopped or started.
                    self.clear_mqtt_objects()
                    return
            expiries_s = self._mqtt_expiries_s | {key: expiry_s}
            self._mqtt_expiries_s = {object_key: end_s for object_key, end_s in expiries_s.items() if end_s > now_s}

    def clear_mqtt_objects(self) -> None:
        """Discards the moving objects that were reported over MQTT."""
        self._mqtt_expiries_s = {}

    def clear_all_objects(self) -> None:
        """Discards all moving objects. An unreachable Frigate would never report that they have ended."""
        self._mqtt_expiries_s = {}
        self._polled_objects = {}

    def poll_events(self, api: FrigateApi) -> None:
        """Fetches Frigate's events in progress and replaces the polled objects. An object counts as moving for
        `STATIONARY_TIMEOUT_S` after it appears or its path changes, or for `PATHLESS_TIMEOUT_S` if it has none.

        Raises `CameraError` if the request fails or the reply is malformed.
        """
        events = api.get_json("events", {"in_progress": 1, "include_thumbnails": 0, "limit": 200})
        try:
            paths = {(event["camera"], event["id"]): (event.get("data") or {}).get("path_data") for event in events}
        except (AttributeError, KeyError, TypeError):
            raise api.create_invalid_response_error() from None
        unchanged_objects = {
            key: (path, expiry_s)
            for key, (path, expiry_s) in self._polled_objects.items()
            if key in paths and paths[key] == path
        }
        now_s = time.monotonic()
        renewed_objects = {
            key: (path, now_s + (PATHLESS_TIMEOUT_S if path is None else STATIONARY_TIMEOUT_S))
            for key, path in paths.items()
        }
        self._polled_objects = renewed_objects | unchanged_objects


def _get_retry_delay_s(error: CameraError) -> float:
    """Returns the delay before the request that follows `error`."""
    if isinstance(error, LoginRefusedError):
        return LOGIN_RETRY_DELAY_S
    return RATE_LIMIT_RETRY_DELAY_S if isinstance(error, DeviceBusyError) else RETRY_DELAY_S


@contextmanager
def run_frigate_poller(
    api: FrigateApi,
    movement: FrigateMotionTracker,
    get_cameras: Callable[[], Sequence[CameraConfig]],
    announce: Callable[[str], None],
) -> Iterator[None]:
    """Updates `movement` from Frigate's API on a background thread, for the duration of the block.

    Frigate's configuration is fetched again after an error, when the result of `get_cameras` changes, and every
    `SETUP_REFRESH_INTERVAL_S`. `announce` is called once with each warning when it first appears.
    """

    def poll_until_stopped() -> None:
        """Runs the poller thread until `stop_event` is set: fetches Frigate's events into `movement`, refetches its
        configuration when needed, and announces each new warning.

        After a `CameraError` it clears all moving objects and retries after a delay. It closes `api` on exit.
        """
        announced_warnings = set[str]()
        checked_cameras = None
        setup_expiry_s = 0.0
        wait_s = 0.0
        with closing(api):
            while not stop_event.wait(wait_s):
                try:
                    cameras = get_cameras()
                    if checked_cameras != cameras or time.monotonic() >= setup_expiry_s:
                        setup = fetch_frigate_setup(api)
                        checked_cameras = cameras
                        setup_expiry_s = time.monotonic() + SETUP_REFRESH_INTERVAL_S
                        movement.topic_prefix = setup.topic_prefix
                        movement.tracks.set_cameras(setup.cameras)
                        warnings = set(filter(None, map(setup.get_missing_camera_warning, cameras)))
                    movement.poll_events(api)
                    wait_s = POLL_INTERVAL_S
                except CameraError as error:
                    movement.clear_all_objects()
                    checked_cameras = None
                    warnings = {f"{error} Until then, changes do not wait for it."}
                    wait_s = _get_retry_delay_s(error)
                for warning in sorted(warnings - announced_warnings):
                    announce(warning)
                announced_warnings = warnings

    stop_event = threading.Event()
    threading.Thread(target=poll_until_stopped, name="frigate", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
