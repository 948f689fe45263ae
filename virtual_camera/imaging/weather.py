"""Simulates lighting and weather between a scene and the sensor, before any control applies."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import DISPLAY_GAMMA, LUMA_WEIGHTS, BgrImage
from camtuner.core.sampling import sample_log_uniform

TO_LINEAR = (np.linspace(0, 1, 256) ** DISPLAY_GAMMA).astype(np.float32)
"""The linear radiance, on 0..1, of each 8-bit level."""
DAYLIGHT_EXPOSURE_S = 1 / 1000
"""The shutter time that a sensor requires in daylight, with no gain."""


@dataclass(frozen=True)
class Weather:
    """The lighting and atmosphere of a scene. Radiance is linear, with white at 1. The defaults change nothing."""

    exposure_stops: float = 0.0
    fog_depth: float = 0.0
    """Optical depth at the middle of the frame."""
    fog_slope: float = 0.3
    """The additional fog depth at the top of the frame, which is further away, as a fraction of `fog_depth`."""
    fog_radiance: float = 0.45
    """The radiance of the fog itself."""
    backlight_stops: float = 0.0
    """The underexposure of the rest of the scene when the exposure is set for a bright patch around the light source.
    """
    has_doorway: bool = False
    """Whether the bright patch has a hard edge, so that a sensor meters on it and the shadow is deep."""
    glare: float = 0.0
    """Light scattered in the lens: a bloom at the source, and a veil over everything."""
    source_position: tuple[float, float] = (0.7, 0.1)
    """The position of the sun or lamp, as fractions of the width and height."""
    is_infrared: bool = False
    colour_cast: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """The colour cast, as gains of blue, green and red."""
    noise_levels: float = 0.0
    """The standard deviation of the added noise, on 0..255."""
    grain_px: float = 0.0
    """Blur of the noise, as left by a camera's noise filter."""
    required_exposure_s: float = DAYLIGHT_EXPOSURE_S
    """The darkness of the scene, as the shutter time that a sensor requires with no gain.

    A `Sensor` derives its exposure and noise from this, instead of `exposure_stops`, `noise_levels` and `grain_px`.
    """
    flicker: float = 0.0
    """The fraction of the light that pulses, at twice the frequency of the mains."""
    mains_hz: int = 50

    def apply(self, scene: BgrImage, rng: np.random.Generator) -> BgrImage:
        """Returns `scene` in this weather, as a camera without exposure controls would capture it."""
        if self == Weather():
            return scene
        levels = 255 * cv2.pow(self.compute_radiance(scene, self.exposure_stops), 1 / DISPLAY_GAMMA)
        if self.noise_levels:
            levels = levels + self._sample_noise(scene.shape[0], scene.shape[1], rng)
        return np.asarray(np.rint(levels).clip(0, 255), np.uint8)

    def compute_radiance(self, scene: BgrImage, stops: float = 0.0) -> np.ndarray:
        """Returns the linear radiance of `scene` in this weather, scaled by `stops`. It may far exceed white (1)."""
        return self.apply_to_radiance(np.asarray(cv2.LUT(scene, TO_LINEAR), np.float32), stops)

    def apply_to_radiance(self, radiance: np.ndarray, stops: float = 0.0) -> np.ndarray:
        """Returns a scene's linear float32 BGR `radiance` in this weather, scaled by `stops`. It may overwrite it."""
        height, width = radiance.shape[:2]
        x = np.linspace(0, 1, width, dtype=np.float32)[None, :, None]
        y = np.linspace(0, 1, height, dtype=np.float32)[:, None, None]

        def create_spot(centre: tuple[float, float], radius: float) -> np.ndarray:
            """Returns a Gaussian that is 1 at `centre`. Both arguments are in fractions of the image's size."""
            return np.asarray(np.exp(-(((x - centre[0]) / radius) ** 2)) * np.exp(-(((y - centre[1]) / radius) ** 2)))

        if self.is_infrared:
            illumination = 0.25 + create_spot((0.5, 0.6), 0.45)
            radiance = np.repeat((radiance @ LUMA_WEIGHTS.astype(np.float32))[..., None] * illumination, 3, axis=2)
        if self.fog_depth:
            transmittance = np.exp(-self.fog_depth * (1 + self.fog_slope * (1 - 2 * y)))
            radiance = radiance * transmittance + self.fog_radiance * (1 - transmittance)
        if self.backlight_stops:
            bright_patch = create_spot(self.source_position, 0.4)
            if self.has_doorway:
                bright_patch = (8 * bright_patch - 3).clip(0, 1)
            radiance *= 2 ** ((self.backlight_stops + 2) * bright_patch - self.backlight_stops)
        if self.glare:
            radiance += self.glare * (
                0.6 + 0.6 * create_spot(self.source_position, 0.5) + 2 * create_spot(self.source_position, 0.1)
            )
        radiance *= np.array(self.colour_cast, np.float32) * 2**stops
        return radiance

    def _sample_noise(self, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        """Returns Gaussian noise with a standard deviation of `noise_levels`, blurred by `grain_px`."""
        noise = rng.standard_normal((height, width, 1 if self.is_infrared else 3), np.float32)
        if self.grain_px:
            noise = np.asarray(cv2.GaussianBlur(noise, (3, 3), self.grain_px), np.float32).reshape(noise.shape)
        return np.asarray(noise * (self.noise_levels / noise[::4, ::4].std()))


WEATHERS = {
    "clear": Weather(),
    "fog": Weather(fog_depth=1.7, noise_levels=1.5),
    "night": Weather(
        exposure_stops=-5.0, colour_cast=(0.75, 1.0, 1.2), noise_levels=3.5, grain_px=0.6, required_exposure_s=1.0
    ),
    "backlight": Weather(backlight_stops=4.0, glare=0.01, noise_levels=1.5),
    "glare": Weather(glare=0.35, noise_levels=1.0),
    "infrared": Weather(is_infrared=True, exposure_stops=-2.0, noise_levels=4.0, grain_px=0.6, required_exposure_s=0.7),
}
WEATHER_PROBABILITIES = {"clear": 0.3, "fog": 0.2, "night": 0.22, "backlight": 0.1, "glare": 0.1, "infrared": 0.08}
"""The probability of each kind of weather in training images."""
SENSOR_WEATHER_PROBABILITIES = {
    "clear": 0.08,
    "fog": 0.1,
    "night": 0.45,
    "backlight": 0.15,
    "glare": 0.05,
    "infrared": 0.17,
}
"""The probability of each kind of weather in training scenes that have a simulated sensor."""
NIGHT_LEVEL = 55
"""The mean level, on 0..255, below which footage is assumed to have been recorded at night."""


def get_weather(name: str) -> Weather:
    """Returns the entry of `WEATHERS` for `name`, ignoring case. Raises `InvalidInputError` if there is none."""
    if weather := WEATHERS.get(name.strip().lower()):
        return weather
    raise InvalidInputError(f"There is no weather '{name[:40]}'. Choose from: {', '.join(WEATHERS)}.")


def sample_weather_for_scene(scene: BgrImage, rng: np.random.Generator) -> tuple[str, Weather]:
    """Returns the name of a random kind of weather and a random instance of it, for training on `scene`."""
    name = str(rng.choice(list(WEATHER_PROBABILITIES), p=list(WEATHER_PROBABILITIES.values())))
    if scene.mean() < NIGHT_LEVEL and name != "infrared":
        name = "clear"  # Footage recorded at night is not degraded further.
    return name, sample_weather(name, rng)


def sample_sensor_weather(rng: np.random.Generator) -> tuple[str, Weather]:
    """Returns the name of a random kind of weather and an instance of it, for training with a simulated sensor.

    The darkness of a night ranges from dusk to far beyond what a sensor can expose.
    """
    name = str(rng.choice(list(SENSOR_WEATHER_PROBABILITIES), p=list(SENSOR_WEATHER_PROBABILITIES.values())))
    min_exposure_s, max_exposure_s = (0.03, 30) if name in ("night", "infrared") else (0.0003, 0.03)
    return name, replace(
        sample_weather(name, rng), required_exposure_s=sample_log_uniform(min_exposure_s, max_exposure_s, rng)
    )


def sample_doorway_weather(rng: np.random.Generator) -> Weather:
    """Returns random, strong backlight with a hard edge, as through a doorway, for a simulated sensor."""
    backlight_stops = rng.uniform(2, 7)
    required_s = DAYLIGHT_EXPOSURE_S * 2 ** rng.uniform(-1, 4)
    weather = sample_weather("backlight", rng)
    glare = weather.glare * rng.random() ** 2
    return replace(
        weather, has_doorway=True, backlight_stops=backlight_stops, glare=glare, required_exposure_s=required_s
    )


def sample_weather(name: str, rng: np.random.Generator) -> Weather:
    """Returns a random variant of `WEATHERS[name]`: mild to severe, with the noise of a good or a poor sensor."""
    typical = WEATHERS[name]
    severity = rng.uniform(0.25, 1.45)
    blue, green, red = 2 ** rng.normal(0, 0.3 if name == "night" else 0.1, 3)
    return replace(
        typical,
        exposure_stops=typical.exposure_stops * severity + rng.normal(0, 0.5),
        fog_depth=typical.fog_depth * severity,
        fog_slope=rng.uniform(0, 0.5),
        fog_radiance=rng.uniform(0.15, 0.75),
        backlight_stops=typical.backlight_stops * severity,
        glare=typical.glare * severity,
        source_position=(rng.uniform(0, 1), rng.uniform(0, 0.5)),
        colour_cast=(1.0, 1.0, 1.0) if typical.is_infrared else (blue, green, red),
        noise_levels=max(typical.noise_levels, 0.8) * 2 ** rng.uniform(-1.5, 1.5),
        grain_px=rng.uniform(0.4, 0.9) if rng.random() < 0.5 else 0.0,
    )
