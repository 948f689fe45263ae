"""Switches a camera's profile when the simulated lighting changes, and gives access to the values of every profile."""

import threading
from collections.abc import Mapping

from virtual_camera.camera import VirtualCamera
from virtual_camera.day_night.selection import NIGHT, select_profile
from virtual_camera.day_night.storage import Fields, ProfileStorage


class DayNightProfiles:
    """The day and night profiles of one virtual camera. It activates the one that matches the camera's lighting."""

    def __init__(self, camera: VirtualCamera, storage: ProfileStorage, night_defaults: Mapping[str, str]) -> None:
        """Writes `night_defaults` to the night profile, and starts following the lighting of `camera`.

        Fields that the device lacks, such as exposure fields without a sensor, are skipped.
        """
        self._camera = camera
        self._storage = storage
        self.lock = threading.RLock()
        """Held during each request, so that a request reads or writes exactly one profile."""
        night_fields = self.get_values(NIGHT)
        self.set_values(NIGHT, {name: value for name, value in night_defaults.items() if name in night_fields})
        camera.lighting_listeners.append(self._update_active_profile)
        self._update_active_profile()

    def get_active_profile(self) -> str:
        """Returns the name of the settings profile in effect, such as "day" or "night", under the profiles' lock."""
        with self.lock:
            return self._storage.get_active_profile()

    def get_all_values(self) -> dict[str, Fields]:
        """Returns a copy of every profile's fields, by profile name."""
        with self.lock:
            return self._storage.read_profiles()

    def get_values(self, profile: str) -> Fields:
        """Returns a copy of the image settings of the day or night `profile`, as text by the vendor's field name."""
        return self.get_all_values()[profile]

    def set_values(self, profile: str, changes: Mapping[str, str]) -> None:
        """Changes fields of an active or inactive profile, without the API's checks of ranges and exclusions.

        Raises `ValueError` for an unknown field name.
        """
        with self.lock:
            unknown_names = changes.keys() - self.get_values(profile).keys()
            if unknown_names:
                raise ValueError(f"The {profile} profile has no fields {sorted(unknown_names)}.")
            self._storage.write_profile(profile, changes)

    def _update_active_profile(self) -> None:
        """Activates the profile for the current lighting. Its exposure settings take effect at once."""
        with self.lock:
            previous_profile = self._storage.get_active_profile()
            self._storage.activate_profile(select_profile(self._camera))
            has_switched = self._storage.get_active_profile() != previous_profile
            if has_switched and self._camera.auto_exposure:
                self._camera.auto_exposure.finish_transition()
