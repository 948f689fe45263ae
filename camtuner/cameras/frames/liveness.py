"""Rejects the frames of a camera whose image has frozen."""

import numpy as np

from camtuner.cameras.base import Camera, UnusableFrameError
from camtuner.core.clock import Clock
from camtuner.core.controls.values import Values
from camtuner.core.imaging.images import BgrImage, to_grey

OVERLAY_ROW_FRACTION = 0.12
"""The fraction of rows that must change in a live frame. A clock overlay can change fewer on a frozen image."""
NOISE_CHANGE_COUNT = 3
"""A source has sensor noise once more than this many consecutive frames have changed without a write."""
FREEZE_TIMEOUT_S = 30.0
"""Seconds without an expected change after which the image counts as frozen."""


class RepeatedFrameDetector:
    """Detects frames that repeat the latest new one, apart from a clock overlay."""

    def __init__(self) -> None:
        self._row_sums = np.zeros(0)
        """The sum of the grey levels in each row of the latest new frame."""

    def detect_repeat(self, image: BgrImage) -> bool:
        """Returns whether `image` repeats the latest new frame. If not, later frames are compared with `image`."""
        grey_image = to_grey(image)
        row_sums = grey_image.sum(1, np.int32)
        nonuniform_row_mask = np.ptp(grey_image, axis=1) > 0
        is_comparable = len(row_sums) == len(self._row_sums) and nonuniform_row_mask.any()
        if is_comparable and (row_sums != self._row_sums)[nonuniform_row_mask].mean() < OVERLAY_ROW_FRACTION:
            return True
        self._row_sums = row_sums
        return False


class FreezeDetectingCamera:
    """Wraps a `Camera`, and raises `UnusableFrameError` when its frames have stopped changing.

    Sensor noise never repeats, so the frames of a source with noise must keep changing. A source without noise counts
    as live for as long as its frames change after each write.
    """

    def __init__(self, camera: Camera, clock: Clock) -> None:
        self._camera = camera
        self._clock = clock
        self.identify_device = camera.identify_device
        self.read_settings = camera.read_settings
        self._repeat_detector = RepeatedFrameDetector()
        self._changed_at_s = 0.0
        self._consecutive_change_count = 0
        self._has_noise = False
        self._has_unobserved_write = False
        """Whether settings were written since the latest frame that changed."""
        self._is_frozen = False

    def get_signature(self) -> str:
        """Returns the wrapped camera's digest of untuned image fields, which reveals a profile switch."""
        return self._camera.get_signature()

    def write_settings(self, values: Values) -> None:
        """Writes `values` to the camera, and from then on expects its frames to change."""
        self._camera.write_settings(values)
        self._has_unobserved_write = True
        if not self._is_frozen:  # The timeout restarts, because a write takes time to affect the frames.
            self._changed_at_s = self._clock.monotonic()

    def capture_frame(self) -> BgrImage:
        """Returns the camera's frame. Raises `UnusableFrameError` if a change is overdue by `FREEZE_TIMEOUT_S`."""
        image = self._camera.capture_frame()
        now_s = self._clock.monotonic()
        if not self._repeat_detector.detect_repeat(image):
            self._consecutive_change_count = 0 if self._has_unobserved_write else self._consecutive_change_count + 1
            self._has_noise |= self._consecutive_change_count > NOISE_CHANGE_COUNT
            self._changed_at_s = now_s
            self._has_unobserved_write = False
            self._is_frozen = False
        elif (self._has_unobserved_write or self._has_noise) and now_s - self._changed_at_s >= FREEZE_TIMEOUT_S:
            self._is_frozen = True
            raise UnusableFrameError(
                "The image is frozen. If this lasts, restart the camera or whatever relays its frames."
            )
        else:
            self._consecutive_change_count = 0
        return image
