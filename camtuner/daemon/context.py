"""The dependencies that are passed to a camera's session."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from camtuner.cameras.base import Camera
from camtuner.cameras.frames.bursts import BurstReader
from camtuner.config.camera import CameraConfig
from camtuner.core.clock import Clock
from camtuner.core.events import EventListener
from camtuner.integrations.live_status import LiveStatus
from camtuner.scene.previews import Estimator
from camtuner.scene.subjects.regions import DetectionAreas
from camtuner.scene.subjects.tracks import Track
from camtuner.store import Store


@dataclass(frozen=True)
class CameraContext:
    """One camera, with all the external services that its tuning depends on."""

    config: CameraConfig
    camera: Camera
    estimate: Estimator
    """The quality estimator for the image controls."""
    store: Store
    clock: Clock
    rng: np.random.Generator
    listener: EventListener
    """Receives each journal entry, for the log and the integrations."""
    estimate_exposure: Estimator | None = None
    """The quality estimator for the exposure controls. If it is None, only the image controls are tuned."""
    has_movement: Callable[[], bool] = lambda: False
    """Returns whether Frigate currently reports a moving subject on this camera."""
    is_audit_only: bool = False
    """Whether the daemon was started for an audit, and so tunes only when that audit requests it."""
    read_burst: BurstReader | None = None
    """Reads a burst of frames in quick succession. If it is None, a burst is a series of snapshots."""
    pop_frigate_tracks: Callable[[], list[Track]] = list
    get_frigate_areas: Callable[[], DetectionAreas] = dict
    is_interrupted: Callable[[], bool] = lambda: False
    """Returns whether a user command or a stop request is waiting. Any thread may call it."""
    open_step: Callable[[], AbstractContextManager[None]] = nullcontext
    """Returns a context manager for CPU-intensive work, which limits how many cameras do such work at once."""
    live_status: LiveStatus | None = None
    """Receives the frames and the subjects that the page displays. None if there is no page and no MQTT."""
