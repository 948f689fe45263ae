"""Adapts a `Site` to the camera driver interface, on a simulated clock."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from camtuner.cameras.base import UnusableFrameError
from camtuner.cameras.frames.bursts import BurstFrame, read_snapshot_burst
from camtuner.core.clock import SimulatedClock
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.controls.values import Values
from camtuner.core.imaging.images import BgrImage
from camtuner.tools.bench.results import CameraSettings
from camtuner.tools.bench.scenario import LabelledFrame
from camtuner.tools.bench.schedule import is_view_empty
from camtuner.tools.bench.site import Capture, Site
from camtuner.tools.sensor_controls import SENSOR_CONTROLS, to_control_values, to_sensor_exposure
from virtual_camera.imaging.auto_exposure import AutoExposure, NoFrameError

MAX_BURST_GAP_S = 0.35
"""The maximum time between snapshots that continue one motion sequence. A later one shows the next labelled frame.

The urgent polls of the daemon are 0.375 s apart by default, so their images are cached like those of regular polls.
"""


@dataclass(frozen=True)
class _Burst:
    """Consecutive snapshots of one labelled frame, whose subjects keep moving. A regular poll is a burst of one."""

    frame: LabelledFrame
    start_s: float
    latest_s: float
    """The time of the most recent snapshot."""
    sequence_index: int = 0
    """The index of the most recent snapshot in the burst."""


class SiteCamera:
    """A camera driver that renders its snapshots from `site` at the time of `clock`, and records every write."""

    def __init__(self, site: Site, clock: SimulatedClock, adjustment: ImageAdjustment = NEUTRAL_ADJUSTMENT) -> None:
        self.adjustment = adjustment
        self.writes: list[tuple[float, CameraSettings]] = []
        """The time of each write, in seconds, and the settings after it."""
        self._site = site
        self._clock = clock
        self._frame_indices = count()
        self._burst: _Burst | None = None
        self._is_reading_burst = False
        self._auto_exposure = AutoExposure(site.sensor, site.factory_settings.exposure)

    def identify_device(self) -> Device:
        """Returns the simulated device's description: its controls and, if it reports one, the mains frequency."""
        controls = dict.fromkeys(IMAGE_CONTROLS, Control.from_range(0, 100)) | SENSOR_CONTROLS
        mains_hz = self._site.mains_hz if self._site.is_mains_reported else None
        return Device("Simulated camera", "", "", controls, mains_hz)

    def capture_frame(self) -> BgrImage:
        """Renders and returns the simulated camera's image at the clock's time, which advances its frame sequence.

        Raises `UnusableFrameError` while the sensor switches WDR.
        """
        site = self._site
        time_s = self._clock.monotonic()
        burst = self._advance_burst(time_s)
        self._burst = burst
        weather = site.lighting_schedule.get_weather(time_s)
        try:
            exposure, metering = self._auto_exposure.get_exposure_state(time_s, burst.frame.image, weather)
        except NoFrameError as error:
            raise UnusableFrameError(str(error)) from None
        capture = Capture.create(burst.frame, weather, exposure, metering)
        elapsed_s = round(time_s - burst.start_s, 6)  # Equal offsets must give equal cache keys.
        capture = capture._replace(elapsed_s=elapsed_s, sequence_index=burst.sequence_index)
        return site.get_snapshot(capture, self.adjustment)

    def read_burst(self, intervals_s: Sequence[float], should_stop: Callable[[], bool]) -> Iterator[BurstFrame]:
        """Yields a burst of snapshots that all continue the motion of the first one."""
        self._burst = self._advance_burst(self._clock.monotonic())
        self._is_reading_burst = True
        try:
            yield from read_snapshot_burst(self.capture_frame, self._clock, intervals_s, should_stop)
        finally:
            self._is_reading_burst = False

    def read_settings(self) -> Values:
        """Returns the current values of the image and exposure controls."""
        return self.adjustment._asdict() | to_control_values(self._auto_exposure.stored_exposure)

    def get_signature(self) -> str:
        """Returns an empty profile signature, since the camera has no image fields other than its controls."""
        return ""

    def write_settings(self, values: Values) -> None:
        """Sets the controls in `values`, and appends the resulting settings to `writes`."""
        time_s = self._clock.monotonic()
        new_values = self.read_settings() | values
        self.adjustment = ImageAdjustment(*(int(new_values[name]) for name in IMAGE_CONTROLS))
        self._auto_exposure.set_exposure(to_sensor_exposure(new_values), time_s)
        self.writes.append((time_s, CameraSettings(self.adjustment, self._auto_exposure.stored_exposure)))

    def _advance_burst(self, time_s: float) -> _Burst:
        """Returns the burst that a snapshot at `time_s` belongs to.

        The current burst continues if it has subjects and its last snapshot is within `MAX_BURST_GAP_S`, and
        throughout `read_burst`. Otherwise a new burst starts on the next frame.
        """
        burst = self._burst
        is_moving = burst and burst.frame.ground_truth.subject_count and time_s - burst.latest_s <= MAX_BURST_GAP_S
        if burst and (is_moving or self._is_reading_burst):
            return replace(burst, latest_s=time_s, sequence_index=burst.sequence_index + 1)
        scenario = self._site.scenario
        frames = scenario.empty_frames if is_view_empty(time_s, scenario.empty_phases) else scenario.busy_frames
        frame_index = next(self._frame_indices) % len(frames)
        return _Burst(frames[frame_index], start_s=time_s, latest_s=time_s)
