"""A simulated camera that combines footage, weather, a time of day, a sensor and a response model."""

import threading
import time
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.imaging.response import ResponseModel
from virtual_camera.day.profile import LightingProfile
from virtual_camera.day.relighting import Relighter
from virtual_camera.footage.playback import Playback
from virtual_camera.imaging.auto_exposure import AutoExposure
from virtual_camera.imaging.enhancement import EnhancementFactors
from virtual_camera.imaging.motion import blur_frame
from virtual_camera.imaging.sensor import Exposure, Metering, Sensor
from virtual_camera.imaging.sprites import Sprite, draw_sprites
from virtual_camera.imaging.weather import WEATHERS, Weather
from virtual_camera.mount import Mount
from virtual_camera.traffic.stream import Traffic

DEFAULT_RESPONSE = ResponseModel(
    gamma_stops=0.4, gain_stops=0.6, offset_before_contrast=0.1, offset_after_contrast=0, contrast_stops=1.4
)
"""The virtual camera's response. It differs from the tuner's prior, so that calibration has something to learn."""
MIN_BLUR_INTERVALS = 0.2
"""The blur time, in frame intervals, up to which no motion blur is added. Footage already has about this much."""


class VirtualCamera:
    """Renders footage as a camera would capture it.

    `settings`, `weather`, `time_s` and `response` may be assigned at any time.
    """

    def __init__(
        self,
        footage: Footage,
        weather: Weather = WEATHERS["clear"],
        settings: ImageAdjustment = NEUTRAL_ADJUSTMENT,
        clock: Callable[[], float] = time.monotonic,
        profile: LightingProfile | None = None,
        mount: Mount | None = None,
        sensor: Sensor | None = None,
        sprites: Sequence[Sprite] = (),
        traffic: Traffic | None = None,
    ) -> None:
        """Creates a camera that plays `footage` in a loop, timed by `clock`.

        With `profile`, it is the virtual camera of Paul et al. 2022: the controls are enhancement factors, and
        `response` is unused. Without `sensor`, it has only the image controls. `sprites` move over the footage.
        So does `traffic`, which is drawn in linear light and therefore requires `sensor`.
        """
        if traffic and not sensor:
            raise ValueError("`traffic` requires `sensor`.")
        self.footage = footage
        self.settings = settings
        self.response = DEFAULT_RESPONSE
        self.lighting_listeners: list[Callable[[], None]] = []
        """Called after each assignment to `weather` or `time_s`."""
        self._weather = weather
        self._time_s: float | None = None
        self.mount = mount
        self.sprites = sprites
        self.traffic = traffic
        self.auto_exposure = AutoExposure(sensor, Exposure()) if sensor else None
        self.playback = Playback(footage)
        self.relighter = Relighter(profile) if profile else None
        self._clock = clock
        self._rng = np.random.default_rng(0)
        self._lock = threading.Lock()

    @property
    def weather(self) -> Weather:
        """The simulated weather that is applied to each captured frame."""
        return self._weather

    @weather.setter
    def weather(self, weather: Weather) -> None:
        """Sets the simulated weather, and calls the lighting listeners."""
        self._weather = weather
        self._notify_lighting_listeners()

    @property
    def time_s(self) -> float | None:
        """The simulated time of day, in seconds since midnight. It has an effect only with a profile."""
        return self._time_s

    @time_s.setter
    def time_s(self, time_s: float | None) -> None:
        """Sets the simulated time of day, and calls the lighting listeners."""
        self._time_s = time_s
        self._notify_lighting_listeners()

    @property
    def exposure(self) -> Exposure | None:
        """The exposure settings that the camera reports, or None if it has no sensor."""
        return self.auto_exposure.stored_exposure if self.auto_exposure else None

    def set_exposure(self, exposure: Exposure) -> None:
        """Writes the exposure settings, which take effect after the sensor's delay. The camera must have a sensor."""
        assert self.auto_exposure
        self.auto_exposure.set_exposure(exposure, self._clock())

    def capture_sensor_image(self) -> BgrImage:
        """Returns the current frame with weather and sensor effects, but no time of day or image controls."""
        with self._lock:
            now_s = self._clock()
            frame = self.playback.get_frame(now_s)
            weather = self.weather
            if not self.auto_exposure:
                return weather.apply(self._render_scene(frame, now_s), self._rng)
            exposure, metering = self.auto_exposure.get_exposure_state(now_s, self._crop_view(frame), weather)
            return self._capture_frame(frame, now_s, weather, exposure, metering)

    def capture_variants(self, *variants: tuple[ImageAdjustment, Exposure]) -> list[BgrImage]:
        """Returns the current frame rendered under each pair of settings in `variants`, which no real camera can do."""
        assert self.auto_exposure
        with self._lock:
            now_s = self._clock()
            frame = self.playback.get_frame(now_s)
            weather = self.weather
            images = []
            for settings, exposure in variants:
                metering = self.auto_exposure.sensor.compute_metering(self._crop_view(frame), weather, exposure)
                sensor_image = self._capture_frame(frame, now_s, weather, exposure, metering)
                images.append(self.response.render(sensor_image, settings))
            return images

    def capture(self) -> BgrImage:
        """Returns the current frame as the camera outputs it, with all effects and controls applied."""
        if not self.relighter:
            return self.response.render(self.capture_sensor_image(), self.settings)
        with self._lock:
            now_s = self._clock()
            scene = self._render_scene(self.playback.get_frame(now_s), now_s)
            time_s = self.time_s
            # The factors are fitted before the weather is applied, or they would cancel its effect.
            factors = EnhancementFactors() if time_s is None else self.relighter.get_factors(scene, time_s)
            return factors.with_settings(self.settings).apply(self.weather.apply(scene, self._rng))

    def _notify_lighting_listeners(self) -> None:
        """Calls each of `lighting_listeners` without arguments, after the weather or the time of day was assigned."""
        for listener in self.lighting_listeners:
            listener()

    def _capture_frame(
        self, frame: BgrImage, now_s: float, weather: Weather, exposure: Exposure, metering: Metering
    ) -> BgrImage:
        """Returns `frame` as the sensor captures it with `metering`: motion-blurred, exposed and noisy."""
        assert self.auto_exposure
        sensor = self.auto_exposure.sensor
        blur_time_s = sensor.get_blur_time_s(exposure, metering)
        if not self.traffic:
            return sensor.capture(self._render_scene(frame, now_s, blur_time_s), weather, exposure, metering, self._rng)
        size_px = (self.footage.width, self.footage.height)
        background = resize_image(self._add_motion(frame, now_s, blur_time_s), *size_px)
        scene = self.traffic.render_scene(background, now_s, blur_time_s, weather)
        if self.mount:
            scene = cv2.resize(self.mount.crop_view(scene), size_px)
        radiance = weather.apply_to_radiance(scene, metering.compute_exposure_stops(weather))
        return sensor.capture_radiance(radiance, weather, exposure, metering, self._rng)

    def _render_scene(self, frame: BgrImage, now_s: float, blur_time_s: float = 0.0) -> BgrImage:
        """Returns the view of `frame` and the sprites, with the motion blur of `blur_time_s`."""
        return self._crop_view(self._add_motion(frame, now_s, blur_time_s))

    def _add_motion(self, frame: BgrImage, now_s: float, blur_time_s: float) -> BgrImage:
        """Returns the whole of `frame` with the sprites at `now_s`, and with the motion blur of `blur_time_s`."""
        # Images in a directory may be minutes apart, so optical flow between them does not measure motion.
        if not self.footage.files:
            blur_intervals = blur_time_s / self.playback.interval_s
            if blur_intervals > MIN_BLUR_INTERVALS:
                frame = blur_frame(frame, self.playback.previous_frame, blur_intervals)
        if self.sprites:
            background = resize_image(frame, self.footage.width, self.footage.height)
            frame = draw_sprites(background, self.sprites, now_s, blur_time_s)
        return frame

    def _crop_view(self, frame: BgrImage) -> BgrImage:
        """Returns the part of `frame` that the mount points at, or all of it, resized to the footage's size."""
        view = self.mount.crop_view(frame) if self.mount else frame
        return resize_image(view, self.footage.width, self.footage.height)
