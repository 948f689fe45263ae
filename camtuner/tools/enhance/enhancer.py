"""Adjusts video frames, choosing a new adjustment every few seconds and whenever the lighting changes abruptly."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import WORKING_PIXELS, BgrImage
from camtuner.core.imaging.response import count_levels
from camtuner.scene.lighting import NEW_LIGHTING_STOPS, ImageSignature
from camtuner.tools.enhance.chooser import RESPONSE_MODEL, AdjustmentChooser
from camtuner.tools.enhance.read_ahead import TimedPlanes
from virtual_camera.footage.planes import YuvPlanes

CHOICE_INTERVAL_S = 5.0
SAMPLE_INTERVAL_S = 0.3
SAMPLE_COUNT = 3
"""Number of sampled frames from which an adjustment is chosen."""
THUMBNAIL_PIXELS = 128 * 72
MAX_BUFFERED_PIXELS = 40 * 1920 * 1080
"""Once the buffered frames exceed this size, every frame is sampled, so that a choice soon empties the buffer."""


class Enhancer:
    """Applies to a sequence of frames the adjustments that `chooser` selects in a background thread."""

    def __init__(self, chooser: AdjustmentChooser, *, is_live: bool) -> None:
        """Creates a video enhancer with a neutral adjustment and one background thread for `chooser`.

        If `is_live`, frames are output with the previous adjustment while the next one is being chosen. Otherwise the
        first frames of each lighting condition are buffered until their adjustment has been chosen, so that the output
        has no visible jump.
        """
        self._chooser = chooser
        self._is_live = is_live
        self._executor = ThreadPoolExecutor(1)
        self._samples: deque[YuvPlanes] = deque(maxlen=SAMPLE_COUNT)
        self._last_sample_time_s = -math.inf
        self._last_choice_time_s = -math.inf
        self._lighting_signature: ImageSignature | None = None
        self._pending_choice: Future[ImageAdjustment] | None = None
        self._buffer: list[tuple[YuvPlanes, float, BgrImage]] = []
        """The frames that have not been output yet, each with its time and its thumbnail."""
        self.adjustment = NEUTRAL_ADJUSTMENT

    def enhance_frames(self, frames: Iterable[TimedPlanes]) -> Iterator[TimedPlanes]:
        """Yields each of `frames`, in order, with the adjustment that was chosen for its lighting."""
        for planes, time_s in frames:
            thumbnail = planes.to_image(THUMBNAIL_PIXELS)
            signature = ImageSignature(thumbnail)
            has_size_changed = bool(self._samples) and planes.luma.shape != self._samples[0].luma.shape
            if (
                self._lighting_signature is None
                or has_size_changed
                or signature.measure_lighting_distance(self._lighting_signature) >= NEW_LIGHTING_STOPS
            ):
                yield from self._flush_buffer()  # any buffered frames are of a lighting too brief to choose for
                self._reset_for_lighting(signature)

            self._buffer.append((planes, time_s, thumbnail))
            is_buffer_full = len(self._buffer) * planes.luma.size > MAX_BUFFERED_PIXELS
            if not self._samples or abs(time_s - self._last_sample_time_s) >= SAMPLE_INTERVAL_S or is_buffer_full:
                self._samples.append(planes)
                self._last_sample_time_s = time_s

            is_choice_due = abs(time_s - self._last_choice_time_s) >= CHOICE_INTERVAL_S
            if len(self._samples) == SAMPLE_COUNT and not self._pending_choice and is_choice_due:
                self._pending_choice = self._executor.submit(
                    self._choose_adjustment, list(self._samples), self.adjustment
                )
                self._lighting_signature = signature
                self._last_choice_time_s = time_s
            if self._pending_choice and (self._pending_choice.done() or not self._is_live):
                self.adjustment = self._pending_choice.result()
                self._pending_choice = None
            if self._is_live or self._last_choice_time_s > -math.inf:
                yield from self._flush_buffer()
        if len(self._buffer) > 1:
            # The input ended before `SAMPLE_COUNT` frames of its last lighting condition were sampled.
            self.adjustment = self._choose_adjustment([self._buffer[0][0], self._buffer[-1][0]], NEUTRAL_ADJUSTMENT)
        yield from self._flush_buffer()

    def close(self) -> None:
        """Shuts down the background thread. It cancels a queued choice of adjustment, and waits for a running one."""
        self._executor.shutdown(cancel_futures=True)

    def _reset_for_lighting(self, signature: ImageSignature) -> None:
        """Discards the adjustment and samples of the previous lighting, and records the new lighting's `signature`."""
        # An adjustment chosen at night would overexpose the image when the lights come on.
        self.adjustment = NEUTRAL_ADJUSTMENT
        self._lighting_signature = signature
        self._pending_choice = None
        self._last_choice_time_s = -math.inf
        self._samples.clear()

    def _choose_adjustment(self, samples: list[YuvPlanes], current_adjustment: ImageAdjustment) -> ImageAdjustment:
        """Converts the YUV frames `samples` to small images, and returns the chooser's adjustment for them."""
        images = [planes.to_image(WORKING_PIXELS) for planes in samples]
        return self._chooser.choose_adjustment(images, current_adjustment)

    def _flush_buffer(self) -> Iterator[TimedPlanes]:
        """Empties the buffer, yielding each frame with the current adjustment applied."""
        buffered_frames = self._buffer
        self._buffer = []
        for planes, time_s, thumbnail in buffered_frames:
            if self.adjustment == NEUTRAL_ADJUSTMENT:
                yield planes, time_s
            else:
                level_counts = count_levels(thumbnail, stride=1)
                transform = RESPONSE_MODEL.create_transform(level_counts, self.adjustment)
                yield planes.apply_transform(transform, transform.measure_stretch(level_counts)), time_s
