"""Stores the values of each profile, for an API that addresses its profiles and for one that hides them."""

from collections.abc import Mapping
from typing import Protocol

from virtual_camera.day_night.selection import DAY, NIGHT

Fields = dict[str, str]
"""Image settings by the vendor's own field names, as the text that its API returns."""


class ProfileStorage(Protocol):
    """Reads, writes and activates the day and night profiles of one simulated device."""

    def get_active_profile(self) -> str:
        """Returns the name of the settings profile in effect, such as "day" or "night"."""

    def read_profiles(self) -> dict[str, Fields]:
        """Returns a copy of every profile's fields, by profile name."""

    def write_profile(self, profile: str, changes: Mapping[str, str]) -> None:
        """Stores the field values in `changes` in the day or night `profile`, whether or not it is active."""

    def activate_profile(self, profile: str) -> None:
        """Applies the profile that the lighting selects, unless the device is configured to use a fixed one."""


class ActiveFields(Protocol):
    """The single set of image settings that a vendor's API reads and writes."""

    def read_fields(self) -> Fields:
        """Returns the device's current image and exposure settings as text, by the vendor's field name."""

    def write_fields(self, fields: Mapping[str, str]) -> None:
        """Applies `fields`, which has every key that `read_fields` returns."""


class HiddenProfileStorage:
    """Keeps the inactive profile outside the device, and exchanges it with the device's settings at a switch."""

    def __init__(self, active_fields: ActiveFields) -> None:
        """Starts with the day profile active, and a copy of the device's current settings as the night profile."""
        self._active_fields = active_fields
        self._active_profile = DAY
        self._inactive_fields = active_fields.read_fields()

    def get_active_profile(self) -> str:
        """Returns the name of the settings profile in effect: "day" or "night"."""
        return self._active_profile

    def read_profiles(self) -> dict[str, Fields]:
        """Returns the day and night settings by name: the device's active ones, and a copy of the inactive ones."""
        profiles = {profile: dict(self._inactive_fields) for profile in (DAY, NIGHT)}
        profiles[self._active_profile] = self._active_fields.read_fields()
        return profiles

    def write_profile(self, profile: str, changes: Mapping[str, str]) -> None:
        """Applies `changes` to the device if `profile` is active, and otherwise to the stored inactive settings."""
        if profile == self._active_profile:
            self._active_fields.write_fields({**self._active_fields.read_fields(), **changes})
        else:
            self._inactive_fields.update(changes)

    def activate_profile(self, profile: str) -> None:
        """Swaps the device's settings with the stored inactive ones, unless `profile` is already active."""
        if profile == self._active_profile:
            return
        previous_fields = self._active_fields.read_fields()
        self._active_fields.write_fields(self._inactive_fields)
        self._inactive_fields = previous_fields
        self._active_profile = profile
