"""An endless stream of carriers that cross a view one at a time. One velocity gives each one's position and blur."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.images import LUMA_WEIGHTS, BgrImage
from virtual_camera.imaging.sprites import blur_layer
from virtual_camera.imaging.weather import TO_LINEAR, Weather
from virtual_camera.traffic.carriers import Carrier, CarrierSource
from virtual_camera.traffic.speeds import SpeedDistribution

CYCLE_CROSSING_COUNT = 256
"""The number of crossings after which the speeds, sizes and gaps repeat. The carriers do not repeat."""
GAP_RANGE_S = (0.5, 3.0)
"""The range of the time for which the view is empty before each crossing."""
SIZE_RATIO_RANGE = (0.87, 1.15)
"""The range of a subject's size, as a multiple of the median."""
MAX_ROW_OFFSET_FRACTION = 0.04
CARRIER_CACHE_SIZE = 32


class Crossing(NamedTuple):
    """The motion of one carrier across the view."""

    number: int
    """The position in the stream, counted from 0."""
    centre_time_s: float
    """The time at which the subject is in the middle of the view."""
    velocity_px_per_s: float
    size_px: int
    row_px: float
    """The vertical position of the subject's centre."""


class Traffic:
    """The carriers of one site, as a function of time. The same arguments always give the same stream."""

    def __init__(
        self,
        source: CarrierSource,
        view_size_px: tuple[int, int],
        size_px: float,
        speeds: SpeedDistribution,
        seed: int = 0,
    ) -> None:
        """Schedules the crossings of a view whose width and height are `view_size_px`.

        `size_px` is the median width of a plate or height of a face. `speeds` are in subject heights per second.
        """
        self._source = source
        self._seed = seed
        self._view_width_px, view_height_px = view_size_px
        rng = np.random.default_rng([20, seed])
        count = CYCLE_CROSSING_COUNT
        self._sizes_px = np.rint(size_px * rng.uniform(*SIZE_RATIO_RANGE, count))
        self._velocities_px_per_s = speeds.sample_velocities(count, rng) * self._sizes_px / source.size_per_height
        self._rows_px = view_height_px * (source.row_fraction + MAX_ROW_OFFSET_FRACTION * rng.uniform(-1, 1, count))
        distances_px = self._view_width_px + source.carrier_width_ratio * self._sizes_px
        durations_s = distances_px / np.abs(self._velocities_px_per_s)
        self._end_times_s = np.cumsum(rng.uniform(*GAP_RANGE_S, count) + durations_s)
        self._centre_times_s = self._end_times_s - durations_s / 2
        self.get_carrier = lru_cache(CARRIER_CACHE_SIZE)(self._create_carrier)

    def get_crossing(self, number: int) -> Crossing:
        """Returns the crossing at the position `number` in the stream."""
        cycle_count, index = divmod(number, CYCLE_CROSSING_COUNT)
        return Crossing(
            number,
            centre_time_s=float(cycle_count * self._end_times_s[-1] + self._centre_times_s[index]),
            velocity_px_per_s=float(self._velocities_px_per_s[index]),
            size_px=int(self._sizes_px[index]),
            row_px=float(self._rows_px[index]),
        )

    def find_crossing(self, time_s: float) -> Crossing:
        """Returns the crossing that is in progress at `time_s`, or the next one if the view is empty."""
        cycle_count, offset_s = divmod(time_s, self._end_times_s[-1])
        index = np.searchsorted(self._end_times_s, offset_s)
        return self.get_crossing(int(cycle_count * CYCLE_CROSSING_COUNT + index))

    def get_subject_box(self, crossing: Crossing, time_s: float) -> tuple[float, int, int, int]:
        """Returns the left, top, width and height of the plate or the face at `time_s`. It may be outside the view."""
        _, _, width, height = self.get_carrier(crossing).subject_box
        centre_x = self._view_width_px / 2 + crossing.velocity_px_per_s * (time_s - crossing.centre_time_s)
        return centre_x - width / 2, round(crossing.row_px - height / 2), width, height

    def render_scene(self, background: BgrImage, time_s: float, blur_time_s: float, weather: Weather) -> np.ndarray:
        """Returns the unclipped linear scene at `time_s`, averaged over `blur_time_s`, for `Weather.apply_to_radiance`.

        `weather` sets only the strength of the headlights and of the retroreflection.
        """
        scene = np.asarray(cv2.LUT(background, TO_LINEAR), np.float32)
        crossing = self.find_crossing(time_s)
        carrier = self.get_carrier(crossing)
        subject_left, subject_top, _, _ = self.get_subject_box(crossing, time_s)
        left_px = subject_left - carrier.subject_box[0]
        top_px = subject_top - carrier.subject_box[1]
        scene_level = float(np.dot(cv2.mean(scene)[:3], LUMA_WEIGHTS))
        layer = carrier.compute_radiance(weather, scene_level)[max(-top_px, 0) : len(scene) - top_px]
        path_length_px = abs(crossing.velocity_px_per_s) * blur_time_s
        start_px, blurred_layer = blur_layer(layer, left_px, path_length_px, self._view_width_px)
        if blurred_layer.size:
            region = scene[max(top_px, 0) :, start_px:][: len(blurred_layer), : blurred_layer.shape[1]]
            transparency = cv2.cvtColor(1 - blurred_layer[..., 3], cv2.COLOR_GRAY2BGR)
            # A long kernel is applied through a Fourier transform, whose rounding errors may be negative.
            region[:] = np.maximum(region * transparency + cv2.cvtColor(blurred_layer, cv2.COLOR_BGRA2BGR), 0)
        return scene

    def _create_carrier(self, crossing: Crossing) -> Carrier:
        """Draws the carrier of `crossing`."""
        return self._source.create_carrier(crossing.size_px, np.random.default_rng([21, self._seed, crossing.number]))
