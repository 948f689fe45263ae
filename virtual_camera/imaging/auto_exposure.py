"""Simulates a sensor over time: a write takes effect after a delay, and auto-exposure then takes time to settle."""

import math

from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.images import BgrImage
from virtual_camera.imaging.sensor import Exposure, Metering, Sensor
from virtual_camera.imaging.weather import Weather


class NoFrameError(CamtunerError):
    """Raised while the sensor delivers no frames, after WDR has been switched."""

    def __init__(self) -> None:
        """Creates the error with the fixed message that the sensor is switching WDR (wide dynamic range)."""
        super().__init__("The sensor is switching WDR.")


class AutoExposure:
    """Tracks which exposure settings are in effect on `sensor`, and the transition after each write."""

    def __init__(self, sensor: Sensor, factory_exposure: Exposure) -> None:
        """Starts with `factory_exposure` stored and in effect on `sensor`, and no transition in progress."""
        self.sensor = sensor
        self._factory_exposure = factory_exposure
        self.stored_exposure = factory_exposure
        """The settings last written, which the camera reports even before they take effect."""
        self._previous_exposure = factory_exposure
        self._effective_at_s = -math.inf
        self._frames_resume_at_s = -math.inf

    def set_exposure(self, exposure: Exposure, now_s: float) -> None:
        """Stores `exposure`, which takes effect `sensor.delay_s` after `now_s`. Switching WDR interrupts the frames."""
        if exposure == self.stored_exposure:
            return
        if exposure.wdr != self.stored_exposure.wdr:
            self._frames_resume_at_s = now_s + self.sensor.wdr_gap_s
        if now_s >= self._effective_at_s:
            self._previous_exposure = self.stored_exposure
        self.stored_exposure = exposure
        self._effective_at_s = now_s + self.sensor.delay_s

    def finish_transition(self) -> None:
        """Makes the stored settings effective from the next frame, without the delay and settling time of a write."""
        self._effective_at_s = -math.inf

    def get_exposure_state(self, now_s: float, scene: BgrImage, weather: Weather) -> tuple[Exposure, Metering]:
        """Returns the settings in effect at `now_s`, and the metering that auto-exposure chooses for `scene`.

        After the delay, a new shutter limit applies at once, and the gain converges over `sensor.settle_s`. Raises
        `NoFrameError` during a switch of WDR.
        """
        if now_s < self._frames_resume_at_s:
            raise NoFrameError
        sensor = self.sensor
        old_exposure = sensor.get_effective_exposure(self._previous_exposure, self._factory_exposure)
        new_exposure = sensor.get_effective_exposure(self.stored_exposure, self._factory_exposure)
        settled_fraction = (now_s - self._effective_at_s) / (sensor.settle_s + 1e-9)
        if settled_fraction < 0:
            return old_exposure, sensor.compute_metering(scene, weather, old_exposure)
        metering = sensor.compute_metering(scene, weather, new_exposure)
        if settled_fraction < 1:
            old_gain = sensor.compute_metering(scene, weather, old_exposure).gain
            gain = old_gain ** (1 - settled_fraction) * metering.gain**settled_fraction
            metering = metering._replace(gain=gain)
        return new_exposure, metering
