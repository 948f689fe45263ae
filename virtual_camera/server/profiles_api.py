"""Adds day and night profiles to a served virtual camera, and reports them at `/vc/profiles`."""

from collections.abc import Callable
from typing import Any

import flask

from virtual_camera.camera import VirtualCamera
from virtual_camera.day_night.profiles import DayNightProfiles
from virtual_camera.day_night.storage import HiddenProfileStorage
from virtual_camera.server.dahua import DahuaDevice
from virtual_camera.server.hikvision import HikvisionDevice
from virtual_camera.server.onvif import OnvifDevice
from virtual_camera.server.profile_fields import (
    DahuaProfileStorage,
    HikvisionFields,
    OnvifFields,
    ReolinkFields,
    VapixFields,
)
from virtual_camera.server.reolink import ReolinkDevice

EmulatedDevice = VirtualCamera | OnvifDevice | HikvisionDevice | DahuaDevice | ReolinkDevice
"""The object that holds the settings of a vendor's API. For VAPIX it is the camera itself."""


def enable_day_night(app: flask.Flask, device: EmulatedDevice) -> DayNightProfiles:
    """Makes `device` switch between a day and a night profile with the lighting, and adds `/vc/profiles` to `app`.

    The device's current settings become the day profile. Call this after `app` has all routes of `device`, since it
    wraps each route in the profiles' lock.
    """
    profiles = _create_profiles(device)
    blueprint = flask.Blueprint("profiles", __name__)

    @blueprint.get("/vc/profiles")
    def get_profiles() -> dict[str, object]:
        """Returns the name of the active profile and the field values of every profile."""
        return {"active": profiles.get_active_profile(), "profiles": profiles.get_all_values()}

    app.register_blueprint(blueprint)
    for endpoint, view in app.view_functions.items():
        app.view_functions[endpoint] = _wrap_with_lock(view, profiles)
    return profiles


def _create_profiles(device: EmulatedDevice) -> DayNightProfiles:
    """Returns the day and night profiles of `device`, with the field names and night defaults of its vendor."""
    camera = device if isinstance(device, VirtualCamera) else device.camera
    fields: VapixFields | OnvifFields | HikvisionFields | ReolinkFields
    match device:
        case DahuaDevice():
            return DayNightProfiles(camera, DahuaProfileStorage(device), DahuaProfileStorage.NIGHT_DEFAULTS)
        case VirtualCamera():
            fields = VapixFields(device)
        case OnvifDevice():
            fields = OnvifFields(device)
        case HikvisionDevice():
            fields = HikvisionFields(device)
        case ReolinkDevice():
            fields = ReolinkFields(device)
    return DayNightProfiles(camera, HiddenProfileStorage(fields), fields.NIGHT_DEFAULTS)


def _wrap_with_lock(view: Callable[..., Any], profiles: DayNightProfiles) -> Callable[..., Any]:
    """Returns a Flask view function that calls `view` while it holds the lock of `profiles`."""

    def call_view(**arguments: object) -> Any:
        """Reads the request body, and then calls the wrapped view under the profiles' lock."""
        flask.request.get_data()  # Buffers the body first, so that a slow client does not hold the lock.
        with profiles.lock:
            return view(**arguments)

    return call_view
