"""Counts the objects that Frigate starts to track during one block of an audit, and how many it recognises."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from camtuner.cameras.frigate_api import FrigateApi
from camtuner.cameras.http import Query
from camtuner.core.errors import InvalidInputError
from camtuner.integrations.frigate.events import FrigateEvent, fetch_events
from camtuner.integrations.frigate.movement import FrigateMotionTracker
from camtuner.integrations.frigate.recognition import RECOGNITION_SECTIONS
from camtuner.integrations.frigate.setup import FrigateCamera
from camtuner.scene.subjects.estimate import CARRIERS, Subject
from camtuner.tools.audit.blocks import MOTION_END_TIMEOUT_S
from camtuner.tools.audit.leased_camera import LeasedCamera

MAX_EVENT_COUNT = 5000
"""The maximum number of events that one query requests from Frigate."""
MAX_CLOCK_SKEW_S = 600
"""How far before a block's start the event query reaches, in case Frigate's clock is behind this machine's."""


@dataclass(frozen=True)
class CountTarget:
    """What an audit counts in Frigate's events."""

    camera: FrigateCamera
    labels: tuple[str, ...]
    recognized_subject: Subject | None = None
    """The subject whose recognitions are counted, "plate" or "face". None if only the objects are."""

    @property
    def has_carriers(self) -> bool:
        """Whether the objects are vehicles or people, which Frigate tracks whether or not it recognises them."""
        return self.recognized_subject is not None and not self.camera.recognition[self.recognized_subject].is_dedicated


@dataclass(frozen=True)
class BlockCounts:
    """The counts of one block. Nothing else of Frigate's events is kept."""

    object_count: int
    recognition_count: int
    duration_s: float

    @property
    def objects_per_hour(self) -> float:
        """The rate of new objects."""
        return 3600 * self.object_count / self.duration_s

    @property
    def recognitions_per_hour(self) -> float:
        """The rate of new objects whose plate or face was recognised."""
        return 3600 * self.recognition_count / self.duration_s


def resolve_count_target(camera: FrigateCamera, categories: Sequence[str]) -> CountTarget:
    """Returns what to count on `camera` for `categories`. Raises `InvalidInputError` if Frigate cannot count it."""
    if camera.no_events_reason:
        raise InvalidInputError(camera.no_events_reason)
    subject = next((subject for subject in RECOGNITION_SECTIONS if subject in categories), None)
    if subject is None:
        if not set(categories) & set(camera.tracked_labels):
            raise InvalidInputError(_describe_untracked_categories(camera, categories))
        return CountTarget(camera, tuple(categories))
    if len(categories) > 1:
        raise InvalidInputError(f"--category {subject} counts recognitions, and not objects. Give it alone.")
    setup = camera.recognition[subject]
    if not setup.is_enabled:
        raise InvalidInputError(
            f"Frigate recognises no {subject}s on {camera.name}. Enable `{RECOGNITION_SECTIONS[subject]}` in Frigate "
            "(0.16 or later), globally and for that camera."
        )
    if not setup.event_labels:
        raise InvalidInputError(
            f"Frigate recognises no {subject}s on {camera.name}. Add {CARRIERS[subject]} to its `objects.track` there."
        )
    return CountTarget(camera, setup.event_labels, subject)


def _describe_untracked_categories(camera: FrigateCamera, categories: Sequence[str]) -> str:
    """Returns the error message for `categories` that are not among the tracked labels of `camera`."""
    if camera.recognition["plate"].is_dedicated:
        return f"On {camera.name} Frigate tracks only plates. Give --category plate."
    if not camera.tracked_labels:
        return f"On {camera.name} Frigate tracks no objects. Add {', '.join(categories)} to its `objects.track` there."
    return f"On {camera.name} Frigate tracks only {', '.join(camera.tracked_labels)}. Give one as --category."


def count_block_events(
    api: FrigateApi, target: CountTarget, leased_camera: LeasedCamera, duration_s: float
) -> BlockCounts:
    """Counts the events of `target` that Frigate creates in the next `duration_s`, and waits for motion to end.

    Frigate creates an event only for an object that has moved. New events are identified by ID and not by time,
    because Frigate's clock may differ from this machine's.
    """

    def fetch_recent_events(*, uses_face_library: bool = False) -> list[FrigateEvent]:
        """Returns the events of `target` since `since_s`."""
        query: Query = {"after": since_s, "limit": MAX_EVENT_COUNT}
        return fetch_events(api, target.camera, target.labels, query, uses_face_library=uses_face_library)

    since_s = int(time.time()) - MAX_CLOCK_SKEW_S
    clock = leased_camera.clock
    movement = FrigateMotionTracker()
    initial_event_ids = {event.event_id for event in fetch_recent_events()}
    start_s = clock.monotonic()
    while clock.monotonic() - start_s < duration_s:
        leased_camera.capture_frame()  # Renews the lease and monitors the lighting.
    new_event_ids = {event.event_id for event in fetch_recent_events()} - initial_event_ids
    elapsed_s = clock.monotonic() - start_s

    # Switching the settings could make Frigate lose an object that it is tracking.
    deadline_s = clock.monotonic() + min(MOTION_END_TIMEOUT_S, duration_s / 4)
    movement.poll_events(api)
    while movement.has_motion(target.camera.name) and clock.monotonic() < deadline_s:
        leased_camera.capture_frame()
        movement.poll_events(api)

    recognition_count = 0
    if target.recognized_subject:
        # An object that was still in view when the block ended may have been recognised since.
        recent_events = fetch_recent_events(uses_face_library=target.recognized_subject == "face")
        new_events = [event for event in recent_events if event.event_id in new_event_ids]
        recognition_count = sum(target.recognized_subject in event.recognized_subjects for event in new_events)
    return BlockCounts(len(new_event_ids), recognition_count, elapsed_s)
