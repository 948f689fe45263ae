"""Simulates one camera's sensor, factory settings and lighting, and renders the images that they produce."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.tools.bench.cache import hash_bytes
from camtuner.tools.bench.camera_models import CameraModel
from camtuner.tools.bench.lighting import LightingSchedule
from camtuner.tools.bench.results import CameraSettings
from camtuner.tools.bench.scenario import BaseScenario, LabelledFrame
from camtuner.tools.bench.traffic import TrafficFrame
from camtuner.tools.sensor_controls import FACTORY_SHUTTER_LIMITS_S
from virtual_camera.imaging.cutouts import Layers, extract_boxes, extract_silhouettes
from virtual_camera.imaging.sensor import METERING_STRIDE_PX, Exposure, Metering, Sensor
from virtual_camera.imaging.sprites import draw_sprites
from virtual_camera.imaging.weather import Weather
from virtual_camera.traffic.speeds import SpeedDistribution

BAD_PRESETS = (ImageAdjustment(95, 95), ImageAdjustment(10, 15, 20, 20))
"""The poor image settings from which a recovery episode starts: one clips the highlights, and one is dark and flat."""
CAPTURE_CACHE_SIZE = 96
"""The number of cached sensor images. A search of the image controls for a whole day reuses 80 captures."""
SNAPSHOT_JPEG_CACHE_SIZE = 1024
"""The number of cached snapshots. A day has about 300 distinct ones, and the methods have many in common."""
SNAPSHOT_IMAGE_CACHE_SIZE = 16


class Capture(NamedTuple):
    """All inputs of one sensor image, for use as a cache key. Settings with the same metering give equal captures."""

    frame: LabelledFrame
    weather: Weather
    exposure: Exposure
    metering: Metering
    elapsed_s: float = 0.0
    """The time for which the subjects have moved from their positions in `frame`."""
    sequence_index: int = 0
    """The index of the image in a burst or a clip. Each index has its own noise."""

    @classmethod
    def create(cls, frame: LabelledFrame, weather: Weather, exposure: Exposure, metering: Metering) -> "Capture":
        """Returns a capture that keeps only WDR, defog and denoise from `exposure`, so equal images share a key."""
        # The shutter limit, the gain limit and the exposure level act only through `metering`.
        processing_settings = Exposure(wdr=exposure.wdr, defog=exposure.defog, denoise=exposure.denoise)
        return cls(frame, weather, processing_settings, metering)


class _MeteringKey(NamedTuple):
    """All inputs on which one sensor's metering depends."""

    pixels_shape: tuple[int, ...]
    pixels_digest: str
    """The hash of the metered pixels. Hashing the whole image would take longer than metering it."""
    weather: Weather
    exposure: Exposure


@dataclass(frozen=True)
class CachingSensor(Sensor):
    """A sensor that caches its metering by the content of the image, the weather and the exposure settings."""

    _meterings: dict[_MeteringKey, Metering] = field(default_factory=dict, compare=False, repr=False)

    def compute_metering(self, scene: BgrImage, weather: Weather, exposure: Exposure) -> Metering:
        """Returns the shutter time, gain and iris that auto-exposure chooses for `scene`, from the cache if present."""
        metered_pixels = scene[::METERING_STRIDE_PX, ::METERING_STRIDE_PX]
        key = _MeteringKey(metered_pixels.shape, hash_bytes(metered_pixels.tobytes()), weather, exposure)
        if key not in self._meterings:
            self._meterings[key] = super().compute_metering(scene, weather, exposure)
        return self._meterings[key]


class Site:
    """One simulated camera installation: its scene, sensor, image processing, factory settings and lighting.

    The same scenario always gives the same sensor, factory settings and lighting.
    """

    def __init__(self, scenario: BaseScenario, heights_per_s: float) -> None:
        """Draws the simulated camera's sensor, lighting and factory settings, seeded by the scenario's camera index.

        `heights_per_s` is the subjects' median speed, in their own heights.
        """
        camera_index = scenario.camera_index
        rng = np.random.default_rng([10, camera_index])
        self.scenario = scenario
        self.camera_model = CameraModel.from_index(camera_index)
        self.sensor = CachingSensor.create_random(rng)
        self.mains_hz = int(rng.choice([50, 60]))
        self.is_mains_reported = bool(rng.random() < 0.5)
        self.lighting_schedule = LightingSchedule(rng, self.mains_hz)
        # Each cycle through the limits is shifted by one, so that no footage always gets the same limits.
        cycle_index = camera_index // len(FACTORY_SHUTTER_LIMITS_S)
        shutter_s = FACTORY_SHUTTER_LIMITS_S[(camera_index + cycle_index) % len(FACTORY_SHUTTER_LIMITS_S)]
        factory_exposure = Exposure(shutter_s, gain=int(rng.choice([100, 100, 75])))
        self.factory_settings = CameraSettings(NEUTRAL_ADJUSTMENT, factory_exposure)
        self.bad_preset_settings = CameraSettings(BAD_PRESETS[camera_index % len(BAD_PRESETS)], factory_exposure)
        self.speeds = SpeedDistribution.create(heights_per_s, camera_index)
        self.get_layers = cache(self._create_layers)
        self._get_sensor_image = lru_cache(CAPTURE_CACHE_SIZE)(self._capture_image)
        self._get_snapshot_jpeg = lru_cache(SNAPSHOT_JPEG_CACHE_SIZE)(self.render_jpeg)
        self._get_snapshot_image = lru_cache(SNAPSHOT_IMAGE_CACHE_SIZE)(decode_jpeg)

    def create_capture(self, frame: LabelledFrame, time_s: float, exposure: Exposure) -> Capture:
        """Returns the capture of `frame` at `exposure` in the lighting at `time_s`, after auto-exposure has settled."""
        weather = self.lighting_schedule.get_weather(time_s)
        effective_exposure = self.sensor.get_effective_exposure(exposure, self.factory_settings.exposure)
        metering = self.sensor.compute_metering(frame.image, weather, effective_exposure)
        return Capture.create(frame, weather, effective_exposure, metering)

    def render_uncompressed(self, capture: Capture, adjustment: ImageAdjustment) -> BgrImage:
        """Returns the sensor's image for `capture` with the image controls of `adjustment`, before compression."""
        return self.camera_model.apply_adjustment(self._get_sensor_image(capture), adjustment)

    def render_jpeg(self, capture: Capture, adjustment: ImageAdjustment) -> bytes:
        """Returns the JPEG that the camera sends for `capture` at `adjustment`."""
        return encode_jpeg(self.render_uncompressed(capture, adjustment), self.camera_model.jpeg_quality)

    def render_image(self, capture: Capture, adjustment: ImageAdjustment) -> BgrImage:
        """Returns the image that a client decodes from the camera's JPEG for `capture` at `adjustment`."""
        return decode_jpeg(self.render_jpeg(capture, adjustment))

    def get_snapshot(self, capture: Capture, adjustment: ImageAdjustment) -> BgrImage:
        """Returns the decoded JPEG image of `capture` at `adjustment`, like `render_image`, but as a copy from a cache.

        The cache is for the few frames that a camera shows in a loop.
        """
        return self._get_snapshot_image(self._get_snapshot_jpeg(capture, adjustment)).copy()

    def render_clip(self, capture: Capture, adjustment: ImageAdjustment, times_s: Iterable[float]) -> list[BgrImage]:
        """Returns the uncompressed image at each of `times_s` after `capture`. The images bypass the caches."""
        captures = [capture._replace(elapsed_s=time_s, sequence_index=index) for index, time_s in enumerate(times_s)]
        return [self.camera_model.apply_adjustment(image, adjustment) for image in map(self._capture_image, captures)]

    def _create_layers(self, frame: LabelledFrame) -> Layers:
        """Splits `frame` into a static background and a sprite for each subject, with a seeded random velocity."""
        boxes = frame.ground_truth.boxes[~frame.ground_truth.is_ignored]
        rng = np.random.default_rng([12, self.scenario.camera_index, frame.noise_seed])
        velocities = self.speeds.sample_velocities(len(boxes), rng)
        background = self.scenario.get_background(frame)
        if frame.is_segmented and background is not None:
            return extract_silhouettes(frame.image, boxes, velocities, background)
        return extract_boxes(frame.image, boxes, velocities, background)

    def _capture_image(self, capture: Capture) -> BgrImage:
        """Returns the sensor's image for `capture`, with the subjects' displacement and motion blur, and noise."""
        frame, weather, exposure, metering, elapsed_s, sequence_index = capture
        blur_time_s = self.sensor.get_blur_time_s(exposure, metering)
        rng = np.random.default_rng([frame.noise_seed, sequence_index])
        if isinstance(frame, TrafficFrame):
            linear_scene = frame.traffic.render_scene(frame.image, frame.time_s + elapsed_s, blur_time_s, weather)
            radiance = weather.apply_to_radiance(linear_scene, metering.compute_exposure_stops(weather))
            return self.sensor.capture_radiance(radiance, weather, exposure, metering, rng)
        background, sprites = self.get_layers(frame)
        scene = draw_sprites(background, sprites, elapsed_s, blur_time_s)
        return self.sensor.capture(scene, weather, exposure, metering, rng)
