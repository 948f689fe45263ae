"""Samples the scenes to train on. Each is a frame with a random time of day, weather and camera response."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage, shrink_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import sample_response
from camtuner.core.times import DAY_S
from camtuner.scene.previews import Frame, QuickFrame
from virtual_camera.day.profile import LightingProfile
from virtual_camera.day.relighting import fit_factors
from virtual_camera.imaging.weather import sample_weather_for_scene

FRAMES_PER_FOOTAGE = 400
"""The maximum number of evenly spaced frames kept from each footage, as JPEG, so that memory use is bounded."""
RELIGHTING_PROBABILITY = 0.5
"""The probability that a scene is relit. The rest keep their real lamps and shadows, which relighting cannot imitate.
"""
MAX_BRIGHTENING_FACTOR = 2.0
"""The maximum brightening by relighting. A night frame raised to noon's level is clipped, and does not represent noon.
"""


class SceneSampler:
    """Draws random training scenes from `footages`. With a day `profile`, some are relit to a random time of day."""

    def __init__(
        self,
        footages: Sequence[Footage],
        profile: LightingProfile | None,
        report_progress: Callable[[float, float], None],
    ) -> None:
        """Reads up to `FRAMES_PER_FOOTAGE` evenly spaced frames of each footage, and keeps them as downscaled JPEGs.

        A corrupt frame is therefore reported before training starts.
        """
        self._profile = profile
        self._jpegs = []
        for footage_index, footage in enumerate(footages):
            # A raw stream does not state its length.
            duration_s = footage.duration_s or sum(1 for _ in footage.iter_lazy_frames()) / footage.frames_per_s
            for lazy_frame in islice(footage.iter_lazy_frames(duration_s / FRAMES_PER_FOOTAGE), FRAMES_PER_FOOTAGE):
                self._jpegs.append(encode_jpeg(shrink_image(lazy_frame.read()), 92))
                report_progress(footage_index + lazy_frame.at_s / duration_s, len(footages))

    def sample_scene(self, rng: np.random.Generator) -> "Scene":
        """Returns an unrendered `Scene` of a random frame, which gets the day profile with `RELIGHTING_PROBABILITY`.

        The scene keeps `rng` for its own random draws.
        """
        jpeg = self._jpegs[rng.integers(len(self._jpegs))]
        if self._profile and rng.random() < RELIGHTING_PROBABILITY:
            return Scene(jpeg, self._profile, rng)
        return Scene(jpeg, None, rng)


@dataclass(frozen=True)
class Scene:
    """A training scene before rendering, which is small enough to send to a worker process."""

    jpeg: bytes
    profile: LightingProfile | None
    """The day profile with which to relight the frame, or None to keep its lighting."""
    rng: np.random.Generator

    def render_frame(self) -> Frame:
        """Decodes the frame, relights it if there is a profile, and adds random weather and a camera response."""
        image = decode_jpeg(self.jpeg)
        if self.profile:
            factors = fit_factors(image, self.profile, self.rng.uniform(0, DAY_S))
            if factors.brightness <= MAX_BRIGHTENING_FACTOR:
                image = factors.apply(image)
        return create_augmented_frame(image, self.rng)


def create_augmented_frame(image: BgrImage, rng: np.random.Generator) -> Frame:
    """Returns a frame of `image` with random weather, JPEG quality and camera response."""
    _, weather = sample_weather_for_scene(image, rng)
    jpeg = encode_jpeg(weather.apply(image, rng), int(rng.integers(60, 93)))
    return QuickFrame(decode_jpeg(jpeg), NEUTRAL_ADJUSTMENT, sample_response(rng))
