"""Samples the random simulated cameras on which the signal models' labels are generated."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel, sample_response
from camtuner.core.sampling import sample_log_uniform
from virtual_camera.imaging.sensor import Exposure, Metering, Sensor
from virtual_camera.imaging.weather import Weather, sample_sensor_weather, sample_weather

NIGHT_PROBABILITY = 0.6
"""Probability that a scene is forced to be at night. The others have random lighting, which may also be night."""
NIGHT_SHUTTER_RANGE_S = (0.1, 30.0)
"""Range of the shutter time that a night scene needs for a correct exposure without gain."""
BASELINE_LIMITS_S = (1 / 3, 1 / 4, 1 / 5, 1 / 6, 1 / 8, 1 / 12, 1 / 15, 1 / 30)
MIN_SHUTTER_LIMIT_S = 1 / 140
PRESET_PROBABILITY = 0.35
"""Probability that a camera has a random image adjustment instead of the neutral one."""
GRAIN_PROBABILITY = 0.3
"""Probability that a scene has grain: noise that no setting changes, as from an encoder or from moving leaves."""
MAX_GRAIN_LEVELS = 2.5


@dataclass(frozen=True)
class SimulatedCamera:
    """A simulated camera, with its lighting, sensor, baseline settings and image processing."""

    weather: Weather
    sensor: Sensor
    baseline: Exposure
    response: ResponseModel
    adjustment: ImageAdjustment
    jpeg_quality: int
    grain_levels: float
    """Standard deviation of the grain, in grey levels."""

    @classmethod
    def create_random(cls, rng: np.random.Generator) -> "SimulatedCamera":
        """Returns a camera with random lighting, sensor, baseline exposure and image processing."""
        weather = sample_sensor_weather(rng)[1]
        if rng.random() < NIGHT_PROBABILITY:
            night = sample_weather("night" if rng.random() < 0.7 else "infrared", rng)
            weather = replace(night, required_exposure_s=sample_log_uniform(*NIGHT_SHUTTER_RANGE_S, rng))
        baseline = Exposure(
            float(rng.choice(BASELINE_LIMITS_S)),
            gain=int(rng.choice([100, 100, 100, 80, 60])),
            wdr=bool(rng.random() < 0.1),
            denoise=int(rng.choice([50, 50, 20, 80])),
        )
        preset = ImageAdjustment(*rng.integers((40, 40, 30, 30), (70, 66, 70, 85)).tolist())
        sensor = Sensor.create_random(rng)
        response = sample_response(rng)
        adjustment = preset if rng.random() < PRESET_PROBABILITY else NEUTRAL_ADJUSTMENT
        jpeg_quality = int(rng.integers(45, 96))
        grain_levels = rng.uniform(0, MAX_GRAIN_LEVELS)
        has_grain = rng.random() < GRAIN_PROBABILITY
        return cls(weather, sensor, baseline, response, adjustment, jpeg_quality, grain_levels if has_grain else 0.0)

    def list_exposures(self, count: int, rng: np.random.Generator) -> list[Exposure]:
        """Returns `count` exposures: the baseline, then decreasing shutter limits at maximum gain, as in trials."""
        fractions = (np.arange(count - 1) + rng.uniform(0.3, 1, count - 1)) / (count - 1)
        limits_s = self.baseline.shutter_s * (MIN_SHUTTER_LIMIT_S / self.baseline.shutter_s) ** fractions
        return [self.baseline, *(self.baseline._replace(shutter_s=float(limit_s), gain=100) for limit_s in limits_s)]

    def compute_metering(self, scene: BgrImage, exposure: Exposure) -> Metering:
        """Returns the shutter time, gain and iris that auto-exposure selects for `scene` under `exposure`."""
        return self.sensor.compute_metering(
            scene, self.weather, self.sensor.get_effective_exposure(exposure, self.baseline)
        )

    def capture_frame(self, scene: BgrImage, metering: Metering, rng: np.random.Generator) -> BgrImage:
        """Returns a frame of `scene` exposed with `metering`, after sensor noise, grain, adjustment and JPEG."""
        return self.capture_radiance(self.weather.compute_radiance(scene), metering, rng)

    def capture_radiance(self, radiance: np.ndarray, metering: Metering, rng: np.random.Generator) -> BgrImage:
        """Returns a frame like `capture_frame`, of linear `radiance` to which the weather is already applied."""
        exposed_radiance = radiance * np.float32(2 ** metering.compute_exposure_stops(self.weather))
        image = self.sensor.capture_radiance(exposed_radiance, self.weather, self.baseline, metering, rng)
        if self.grain_levels:
            grain = self.grain_levels * rng.standard_normal(image.shape[:2], np.float32)
            image = np.asarray(cv2.add(image, cv2.merge([grain] * 3), dtype=cv2.CV_8U), np.uint8)
        return decode_jpeg(encode_jpeg(self.response.render(image, self.adjustment), self.jpeg_quality))
