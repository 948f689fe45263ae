"""Tests of every vendor's day and night profiles, observed through its driver and the REST API."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests
from requests.auth import HTTPDigestAuth

from tests.support import PASSWORD, start_camtuner
from tests.vendors import PROTOCOLS, open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

HIDDEN_PROFILE_PROTOCOLS = [protocol for protocol in PROTOCOLS if protocol != "dahua"]
"""The protocols that expose only the active profile."""
ZERO_BRIGHTNESS_FIELDS = {
    "vapix": {"Brightness": "0"},
    "onvif": {"Brightness": "0.0"},
    "hikvision": {"Color/brightnessLevel": "0"},
    "dahua": {"VideoColor.Brightness": "0"},
    "reolink": {"Image.bright": "0"},
}


@pytest.fixture
def start_camera(small_footage, clock):
    """Returns a function that serves a virtual camera, and returns the server with a connected `driver`."""
    with ExitStack() as stack:

        def start_camera(protocol, weather="clear", day_night=True, **camera_options):
            """Serves a virtual camera with `protocol` in `weather` until the test ends, and returns the server with a
            `driver` that has identified the device.
            """
            camera_options.setdefault("sensor", Sensor())
            camera = VirtualCamera(small_footage, WEATHERS[weather], clock=clock.now, **camera_options)
            server = stack.enter_context(serve_vendor_camera(protocol, camera, day_night=day_night))
            server.driver = stack.enter_context(open_driver(server.entry))
            server.driver.identify_device()
            return server

        yield start_camera


def send_request(server, method, path, body=None):
    """Sends an authenticated request to `server` with `body` as JSON, and returns the response."""
    credentials = HTTPDigestAuth("operator", PASSWORD)
    return requests.request(method, server.entry["url"] + path, json=body, auth=credentials, timeout=30)


def set_scene(server, **changes):
    """Changes the simulated `weather` or `time` of day through the REST API."""
    send_request(server, "PUT", "/vc/scene", changes).raise_for_status()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_weather_selects_profile(start_camera, protocol):
    """The night profile is active in night and infrared weather, and the day profile in every other weather."""
    server = start_camera(protocol)
    for weather in (*WEATHERS, "clear"):
        set_scene(server, weather=weather)
        expected_profile = "night" if weather in ("night", "infrared") else "day"
        assert server.profiles.get_active_profile() == expected_profile


def test_time_of_day_selects_profile(start_camera, day_profile):
    server = start_camera("vapix", profile=day_profile, sensor=None)
    set_scene(server, time="22:07")
    assert server.driver.read_settings()["brightness"] == 54
    set_scene(server, time="12:07")
    assert server.driver.read_settings()["brightness"] == 50


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_start_in_darkness_applies_night_defaults(start_camera, protocol):
    server = start_camera(protocol, "night")
    assert server.profiles.get_active_profile() == "night"
    assert server.virtual.settings == (54, 50, 40, 42)


@pytest.mark.parametrize("protocol", HIDDEN_PROFILE_PROTOCOLS)
def test_read_returns_active_profile(start_camera, protocol):
    server = start_camera(protocol)
    day_values = server.driver.read_settings()
    set_scene(server, weather="night")
    night_values = server.driver.read_settings()
    assert night_values["brightness"] > day_values["brightness"]
    assert night_values["shutter"] != day_values["shutter"]
    set_scene(server, weather="fog")
    assert server.driver.read_settings() == day_values


@pytest.mark.parametrize("protocol", HIDDEN_PROFILE_PROTOCOLS)
def test_write_changes_only_active_profile(start_camera, protocol):
    server = start_camera(protocol, "night")
    day_fields = server.profiles.get_values("day")
    server.driver.read_settings()
    server.driver.write_settings({"contrast": 71, "shutter": "1/50 s", "wdr": "on"})
    written_values = server.driver.read_settings()
    assert written_values["contrast"] == 71
    set_scene(server, weather="clear")
    assert server.profiles.get_values("day") == day_fields
    set_scene(server, weather="infrared")
    assert server.driver.read_settings() == written_values


@pytest.mark.parametrize("protocol", HIDDEN_PROFILE_PROTOCOLS)
def test_equal_profiles_read_identically(start_camera, protocol):
    server = start_camera(protocol)
    server.profiles.set_values("night", server.profiles.get_values("day"))
    day_values = server.driver.read_settings()
    set_scene(server, weather="night")
    assert server.driver.read_settings() == day_values


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_switch_affects_next_frame_without_request(start_camera, protocol):
    """A switch to the night profile affects the next frame. A stream calls `capture` directly, so it must not depend on
    a request to apply the switch.
    """
    server = start_camera(protocol)
    default_server = start_camera(protocol)
    server.profiles.set_values("night", ZERO_BRIGHTNESS_FIELDS[protocol])
    server.virtual.weather = WEATHERS["night"]
    default_server.virtual.weather = WEATHERS["night"]
    assert server.virtual.capture().mean() < 0.7 * default_server.virtual.capture().mean()
    assert server.driver.capture_frame().mean() < 0.7 * default_server.driver.capture_frame().mean()


def test_switch_applies_exposure_without_write_latency(start_camera):
    server = start_camera("vapix", sensor=Sensor(delay_s=60))
    server.profiles.set_values("night", {"MaxExposureTime": "1000", "MaxGain": "0"})
    set_scene(server, weather="night")
    assert server.driver.capture_frame().mean() < 20


def test_switch_waits_for_request_in_progress(start_camera):
    server = start_camera("hikvision")
    with ThreadPoolExecutor(1) as executor:
        with server.profiles.lock:
            switch_future = executor.submit(set_scene, server, weather="night")
            with pytest.raises(TimeoutError):
                switch_future.result(timeout=0.2)
            assert server.profiles.get_active_profile() == "day"
        switch_future.result()
    assert server.profiles.get_active_profile() == "night"


def test_dahua_read_is_unchanged_by_switch(start_camera):
    """A Dahua read returns both the day and the night values, and is the same after the active profile switches."""
    server = start_camera("dahua")
    values = server.driver.read_settings()
    assert values["day.brightness"] == 50
    assert values["night.brightness"] == 54
    set_scene(server, weather="night")
    assert server.driver.read_settings() == values


def test_dahua_fixed_profile_ignores_lighting(start_camera):
    server = start_camera("dahua")
    server.device.apply_settings({"VideoInMode[0].Mode": "0", "VideoInMode[0].Config[0]": "2"})
    set_scene(server, weather="night")
    assert server.profiles.get_active_profile() == "normal"
    assert server.virtual.settings.brightness == 50


def test_reolink_mirroring_is_shared_by_profiles(start_camera):
    server = start_camera("reolink")
    server.device.current_settings["Isp"]["mirroring"] = 1
    set_scene(server, weather="night")
    assert server.device.current_settings["Isp"]["mirroring"] == 1


def test_set_values_rejects_unknown_field(start_camera):
    server = start_camera("vapix")
    with pytest.raises(ValueError, match="Brightnes"):
        server.profiles.set_values("night", {"Brightnes": "1"})


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rest_api_shows_every_profile(start_camera, protocol):
    server = start_camera(protocol, "infrared")
    response_body = send_request(server, "GET", "/vc/profiles").json()
    assert response_body["active"] == "night"
    assert response_body["profiles"] == server.profiles.get_all_values()
    assert response_body["profiles"]["day"] != response_body["profiles"]["night"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rest_api_requires_login(start_camera, protocol):
    server = start_camera(protocol)
    assert requests.get(f"{server.entry['url']}/vc/profiles", timeout=30).status_code == 401


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_profiles_are_disabled_by_default(start_camera, protocol):
    server = start_camera(protocol, day_night=False)
    values = server.driver.read_settings()
    set_scene(server, weather="night")
    assert server.driver.read_settings() == values
    assert send_request(server, "GET", "/vc/profiles").status_code == 404


def test_serve_option_enables_profiles(small_footage):
    with start_camtuner("vc", "serve", "--footage", small_footage.path, "--port", 0, "--day-night") as process:
        url = process.stdout.readline().split()[-1]
        listing_url = f"{url}/axis-cgi/param.cgi?action=list&group=ImageSource.I0.Sensor.Brightness"
        assert requests.get(listing_url, timeout=30).text.endswith("=50\n")
        requests.put(f"{url}/vc/scene", json={"weather": "night"}, timeout=30)
        assert requests.get(listing_url, timeout=30).text.endswith("=54\n")
