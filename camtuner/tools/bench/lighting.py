"""Simulates one camera's lighting through the day. Dusk and dawn are gradual, and every other change is abrupt."""

from dataclasses import replace

import numpy as np

from camtuner.core.sampling import sample_log_uniform
from camtuner.tools.bench.schedule import LIGHTING_STEP_S, PHASE_DURATION_S, get_phase
from virtual_camera.imaging.weather import Weather

TWILIGHT_SHUTTER_S = 0.003
"""The shutter time that a sensor needs with no gain, at the bright end of dusk and dawn."""


class LightingSchedule:
    """The weather and lighting of each phase at one camera, with strengths that are drawn from `rng`."""

    def __init__(self, rng: np.random.Generator, mains_hz: int) -> None:
        lamp_lighting = Weather(colour_cast=(0.75, 1, 1.2), flicker=float(rng.choice([0, 0.5])), mains_hz=mains_hz)
        backlight_position = (rng.uniform(0, 1), rng.uniform(0, 0.4))
        self._constant_weathers = {
            "noon": Weather(),
            "backlight": Weather(
                backlight_stops=rng.uniform(3, 6), has_doorway=True, glare=0.002, source_position=backlight_position
            ),
            "night": replace(lamp_lighting, required_exposure_s=sample_log_uniform(0.3, 2, rng)),
            "deep night": replace(lamp_lighting, required_exposure_s=sample_log_uniform(3, 12, rng)),
            "infrared": Weather(is_infrared=True, required_exposure_s=sample_log_uniform(0.3, 2, rng)),
            "fog": Weather(
                fog_depth=rng.uniform(1.2, 2.2),
                fog_radiance=rng.uniform(0.3, 0.6),
                required_exposure_s=TWILIGHT_SHUTTER_S,
            ),
        }

    def get_weather(self, time_s: float) -> Weather:
        """Returns the weather and lighting at `time_s`. The result is constant within each `LIGHTING_STEP_S`."""
        phase = get_phase(time_s)
        if phase in self._constant_weathers:
            return self._constant_weathers[phase]
        step_index = time_s % PHASE_DURATION_S // LIGHTING_STEP_S
        elapsed_fraction = (step_index + 0.5) * LIGHTING_STEP_S / PHASE_DURATION_S
        darkness = elapsed_fraction if phase == "dusk" else 1 - elapsed_fraction
        night_shutter_s = self._constant_weathers["night"].required_exposure_s
        return Weather(required_exposure_s=TWILIGHT_SHUTTER_S * (night_shutter_s / TWILIGHT_SHUTTER_S) ** darkness)
