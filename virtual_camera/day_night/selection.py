"""Selects the day or the night profile from the simulated lighting."""

from virtual_camera.camera import VirtualCamera

DAY = "day"
NIGHT = "night"
NIGHT_EXPOSURE_TIME_S = 0.05
"""Weather that requires a longer exposure time, with no gain, selects the night profile."""
NIGHT_BRIGHTNESS_DROP_STOPS = 1.0
"""A time of day that is darker than the brightest one by more than this selects the night profile."""


def select_profile(camera: VirtualCamera) -> str:
    """Returns `NIGHT` if either the weather or the time of day is dark, and otherwise `DAY`."""
    if camera.weather.required_exposure_s > NIGHT_EXPOSURE_TIME_S:
        return NIGHT
    if camera.relighter is None or camera.time_s is None:
        return DAY
    brightness_drop_stops = camera.relighter.get_brightness_drop_stops(camera.time_s)
    return NIGHT if brightness_drop_stops > NIGHT_BRIGHTNESS_DROP_STOPS else DAY
