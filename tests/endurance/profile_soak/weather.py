"""Changes the weather, and with it the active profile."""

from tests.endurance.profile_soak.scenario import PROFILE_WEATHERS
from virtual_camera.day_night.selection import DAY, NIGHT
from virtual_camera.imaging.weather import WEATHERS

MAX_SWITCH_DELAY_REQUESTS = 12
OTHER_PROFILE = {DAY: NIGHT, NIGHT: DAY}


class WeatherScheduler:
    def __init__(self, camera, profiles, rng, log):
        """Stores the camera, its profiles, the random generator and the log. No weather is scheduled yet."""
        self.pending_weather = None
        self._switch_delay_requests = 0
        self._camera = camera
        self._profiles = profiles
        self._rng = rng
        self._log = log

    def schedule_weather(self, weather):
        """Sets `weather` after a random number of requests, so it can change between two requests of one read."""
        self.pending_weather = weather
        self._switch_delay_requests = self._rng.integers(MAX_SWITCH_DELAY_REQUESTS)

    def count_request(self):
        """Counts one request, and applies the scheduled weather once its delay has elapsed."""
        self._switch_delay_requests -= 1
        if self._switch_delay_requests < 0:
            self.apply_pending_weather()

    def apply_pending_weather(self):
        """Applies the scheduled weather to the camera now, if there is one."""
        if self.pending_weather is not None:
            self.set_weather(self.pending_weather)

    def switch_profile(self):
        """Sets a random weather in which the other profile is active."""
        profile = OTHER_PROFILE[self._profiles.get_active_profile()]
        self.set_weather(self._rng.choose_option(PROFILE_WEATHERS[profile]))

    def set_weather(self, weather):
        """Sets the camera's weather to the preset named `weather`, cancels any scheduled weather, and logs the change
        with the active profile.
        """
        self.pending_weather = None
        self._camera.weather = WEATHERS[weather]
        self._log.record_event(f"weather_{weather}", f"{self._profiles.get_active_profile()} profile is active")
