"""The real guard, controller and models, run against the Hikvision, Dahua and Reolink virtual cameras."""

from contextlib import ExitStack
from copy import deepcopy

import flask
import pytest

from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.core.events import EventKind
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.guard.commands import Guard
from tests.support import WRITE_REASON, Simulation, create_camera_config, load_shipped_estimator
from tests.vendors import open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import VENDOR_DEVICE_TYPES


@pytest.fixture
def start_environment(small_footage, clock, store):
    """Returns a function that serves a vendor's camera at night and connects a simulated daemon to it."""
    with ExitStack() as stack:

        def create_environment(vendor, initial_settings=None, **server_options):
            """Serves a `vendor` camera at night, and returns its namespace with `baseline_settings`, `driver` and
            `simulation`.

            `initial_settings` override the factory settings. They and `baseline_settings` use the vendor's own keys.
            """
            virtual_camera = VirtualCamera(small_footage, WEATHERS["night"], clock=clock.now, sensor=Sensor())
            environment = stack.enter_context(serve_vendor_camera(vendor, virtual_camera, **server_options))
            environment.device.apply_settings(initial_settings or {})
            environment.baseline_settings = deepcopy(environment.device.current_settings)
            environment.driver = stack.enter_context(open_driver(environment.entry))
            quality_estimator = load_shipped_estimator()
            exposure_estimator = load_shipped_estimator("exposure")
            environment.simulation = Simulation(
                environment.driver, store, clock, quality_estimator, exposure_estimator, analytics=["person"]
            )
            return environment

        yield create_environment


def get_writer(environment):
    """Returns the `SettingsWriter` of the simulated daemon's current session."""
    return environment.simulation.session.guard.get_writer()


def normalize_shutter_limits(settings):
    """Returns `settings` with Dahua's shutter limits as floats, so that "40" and "40.00" compare equal."""
    return {key: float(value) if ".Value" in key else value for key, value in settings.items()}


def assert_device_settings(device, expected_settings):
    """Asserts that `device` has exactly `expected_settings`. Dahua's shutter limits are compared as numbers."""
    assert normalize_shutter_limits(device.current_settings) == normalize_shutter_limits(expected_settings)


@pytest.mark.parametrize("vendor", VENDOR_DEVICE_TYPES)
def test_daemon_tunes_at_night_and_restores_baseline_after_crash(start_environment, vendor):
    environment = start_environment(vendor)
    simulation = environment.simulation
    simulation.run(12)
    assert environment.virtual.exposure.shutter_s < 0.05
    assert EventKind.FAILING not in simulation.list_event_kinds()
    assert EventKind.CHANGED_BY_OTHERS not in simulation.list_event_kinds()
    simulation.restart()
    simulation.stop()
    assert_device_settings(environment.device, environment.baseline_settings)


def test_dahua_tunes_only_active_profile_and_restores_after_profile_switch(start_environment):
    night_profile_selection = {"VideoInMode[0].Mode": "0", "VideoInMode[0].Config[0]": "1"}
    environment = start_environment("dahua", night_profile_selection | {"VideoColor[0][0].Brightness": "44"})
    device = environment.device
    simulation = environment.simulation
    simulation.run(12)
    tuned_keys = {key for key, value in device.current_settings.items() if value != environment.baseline_settings[key]}
    assert tuned_keys
    assert all("[0][1]" in key for key in tuned_keys)
    day_profile_selection = {"VideoInMode[0].Config[0]": "0"}
    device.apply_settings(day_profile_selection)
    expected_settings = environment.baseline_settings | day_profile_selection
    simulation.run(1)
    assert_device_settings(device, expected_settings)
    assert simulation.run(12).kind != EventKind.PAUSED
    simulation.stop()
    assert_device_settings(device, expected_settings)


@pytest.mark.parametrize("fields", [{"Mode": "8"}, {"Mode": "4", "Value2": "160", "GainMin": "20"}])
def test_dahua_daemon_preserves_exposure_mode_and_minimum_gain(start_environment, fields):
    initial_settings = {f"VideoInExposure[0][{index}].{name}": fields[name] for index in (0, 1) for name in fields}
    environment = start_environment("dahua", initial_settings)
    environment.simulation.run(12)
    settings = environment.device.current_settings
    assert settings["VideoInExposure[0][1].Mode"] == fields["Mode"]
    assert settings["VideoInExposure[0][1].GainMin"] == fields.get("GainMin", "0")
    assert EventKind.FAILING not in environment.simulation.list_event_kinds()
    assert EventKind.CHANGED_BY_OTHERS not in environment.simulation.list_event_kinds()
    environment.simulation.stop()
    assert_device_settings(environment.device, environment.baseline_settings)


def test_dahua_with_unknown_active_profile_adjusts_each_profile_from_own_baseline(start_environment):
    initial_settings = {
        "VideoInExposure[0][0].Mode": "4",
        "VideoInExposure[0][0].Value2": "2",
        "VideoColor[0][0].Contrast": "40",
        "VideoInExposure[0][1].Value1": "40",
        "VideoInDefog[0][0].Mode": "Auto",
    }
    environment = start_environment("dahua", initial_settings)
    assert get_writer(environment).apply_change({"shutter": "1/30 s", "contrast": 70, "wdr": "on"}, *WRITE_REASON)
    settings = environment.device.current_settings
    assert float(settings["VideoInExposure[0][1].Value1"]) == 0.1
    assert [settings[f"VideoInBacklight[0][{index}].Mode"] for index in range(3)] == ["Off", "WideDynamic", "Off"]
    assert [float(settings[f"VideoInExposure[0][{index}].Value2"]) for index in range(3)] == [2, 33.33, 40]
    assert [settings[f"VideoColor[0][{index}].Contrast"] for index in range(3)] == ["60", "70", "50"]
    environment.simulation.stop()
    assert_device_settings(environment.device, environment.baseline_settings)


@pytest.mark.parametrize("vendor", ["dahua", "reolink"])
def test_writer_rejects_limit_possibly_longer_than_automatic_shutter(start_environment, vendor):
    writer = get_writer(start_environment(vendor))
    assert not writer.is_allowed("shutter", "1/20 s")
    assert writer.is_allowed("shutter", "1/30 s")


@pytest.mark.parametrize("requires_section_writes", [False, True])
def test_hikvision_disables_blc_for_wdr_and_restores_blc(start_environment, requires_section_writes):
    """Backlight compensation (BLC) and WDR are mutually exclusive on the camera."""
    environment = start_environment("hikvision")
    device = environment.device
    device.requires_section_writes = requires_section_writes
    assert get_writer(environment).apply_change({"wdr": "on"}, *WRITE_REASON)
    assert device.current_settings == environment.baseline_settings | {"WDR/mode": "open", "BLC/enabled": "false"}
    environment.simulation.stop()
    assert device.current_settings == environment.baseline_settings


def test_hikvision_restores_baseline_after_crash_between_requests(start_environment):
    def reject_wdr_write():
        """Aborts with HTTP 502 the request that enables WDR, which follows the request that disables BLC."""
        if b"<mode>open" in flask.request.get_data():
            flask.abort(502)

    environment = start_environment("hikvision", before=reject_wdr_write)
    with pytest.raises(CameraError):
        get_writer(environment).apply_change({"wdr": "on"}, *WRITE_REASON)
    assert environment.device.current_settings["BLC/enabled"] == "false"
    environment.simulation.restart()
    environment.simulation.session.guard.restore_baseline(*WRITE_REASON)
    assert environment.device.current_settings == environment.baseline_settings


def test_hikvision_recorder_uses_proxy_endpoints(serve_view, street_image):
    channel_xml = '<ImageChannel><Color><brightnessLevel min="0" max="100">40</brightnessLevel></Color></ImageChannel>'
    responses = {
        "/ISAPI/System/deviceInfo": "<DeviceInfo><model>NVR</model><serialNumber>X71</serialNumber></DeviceInfo>",
        "/ISAPI/ContentMgmt/ImageProxy/channels/3/capabilities": channel_xml,
        "/ISAPI/ContentMgmt/ImageProxy/channels/3": channel_xml,
        "/ISAPI/Streaming/channels/301/picture": ("<ResponseStatus><statusCode>6</statusCode></ResponseStatus>", 400),
        "/ISAPI/ContentMgmt/StreamingProxy/channels/301/picture": encode_jpeg(street_image),
    }
    url = serve_view(lambda: responses.get(flask.request.path, ("", 404)))
    with open_driver({"url": url, "protocol": "hikvision", "channel": 3}) as driver:
        assert driver.identify_device().serial == "X71 channel 3"
        assert driver.read_settings() == {"brightness": 40}
        assert driver.capture_frame().shape == street_image.shape


def test_reolink_session_is_reused_renewed_and_closed(small_footage):
    """The shutter write must also preserve every other setting."""
    with serve_vendor_camera("reolink", VirtualCamera(small_footage)) as server:
        device = server.device
        device.current_settings["Isp"] |= {"mirroring": 1, "exposure": "LowNoise"}
        baseline_settings = deepcopy(device.current_settings)
        with open_driver(server.entry) as driver:
            assert ":" in driver.identify_device().serial
            (token,) = device.sessions
            driver.write_settings({"shutter": "1/50 s"})
            assert list(device.sessions) == [token]
            for method in (driver.capture_frame, driver.read_settings):
                device.sessions.clear()
                method()
        expected_isp = baseline_settings["Isp"] | {"exposure": "Manual", "shutter": {"min": 0, "max": 20}}
        assert device.current_settings == baseline_settings | {"Isp": expected_isp}
        assert device.sessions == {}


def test_reolink_login_requires_reolink_response_and_plaintext_opt_in(serve_view, monkeypatch):
    request_bodies = []
    responses = ["<html>", '[{"code": 1, "error": {"rspCode": -6}}]']

    def handle_request():
        """Records the request's body, and removes and returns the first of `responses`."""
        request_bodies.append(flask.request.get_data())
        return responses.pop(0)

    url = serve_view(handle_request)
    monkeypatch.setattr("camtuner.cameras.drivers.reolink_session.is_loopback", lambda _: False)
    with open_driver({"url": url, "protocol": "reolink", "username": "operator", "password_env": "X"}) as driver:
        with pytest.raises(CameraError, match="did not answer as a Reolink"):
            driver.identify_device()
        with pytest.raises(LoginRefusedError, match="allow_basic_over_http"):
            driver.identify_device()
    assert b"password" not in b"".join(request_bodies)


def test_reolink_reuses_and_closes_session_left_by_crash(small_footage):
    with serve_vendor_camera("reolink", VirtualCamera(small_footage)) as server, ExitStack() as unclosed_drivers:
        for _ in range(6):
            unclosed_drivers.enter_context(open_driver(server.entry)).identify_device()
        with open_driver(server.entry) as driver:
            driver.identify_device()
            assert len(server.device.sessions) == 1
        assert not server.device.sessions


def test_protocol_change_requires_restore_then_saves_new_baseline(start_environment, store, clock):
    """A guard for another protocol raises `CameraError` until a restore, and then creates a second record."""
    environment = start_environment("hikvision")
    get_writer(environment).apply_change({"contrast": 70}, *WRITE_REASON)
    onvif_guard = Guard(create_camera_config(protocol="onvif"), environment.driver, store, clock)
    with pytest.raises(CameraError, match="run `camtuner restore`"):
        onvif_guard.get_writer()
    environment.simulation.stop()
    assert onvif_guard.get_writer().record.ownership.baseline["contrast"] == 50
    assert onvif_guard.get_writer().find_pause() is None
    assert len(store.list_records()) == 2


def test_hikvision_identification_recovers_after_startup_errors(start_environment):
    """Errors from a camera that is booting must not classify it permanently as a recorder."""
    error_responses = []

    def inject_error_response():
        """Removes and returns a queued error response for an image request. Otherwise, it returns None."""
        if error_responses and "Image" in flask.request.path:
            return error_responses.pop()
        return None

    environment = start_environment("hikvision", before=inject_error_response)
    error_responses.extend([("Starting", 500)] * 2)
    with pytest.raises(CameraError):
        environment.driver.identify_device()
    assert environment.driver.identify_device().controls


@pytest.mark.parametrize(
    ("vendor", "supported_time", "unsupported_time"), [("hikvision", "1/25", "1/7"), ("reolink", "1/8", "1/4")]
)
def test_import_accepts_only_supported_shutter_time(start_environment, vendor, supported_time, unsupported_time):
    shutter = start_environment(vendor).driver.identify_device().controls["shutter"]
    assert shutter.normalize_value(supported_time) == f"{supported_time} s"
    assert shutter.normalize_value(unsupported_time) is None


@pytest.mark.parametrize(
    ("edit", "preserved_edit"),
    [
        ({"VideoInExposure[0][1].Value2": "20"}, {"VideoInExposure[0][1].Value2": "20"}),
        ({"VideoInExposure[0][1].Value1": "2"}, {"VideoInExposure[0][1].Value1": "2"}),
        ({"VideoInExposure[0][1].Mode": "0"}, {}),
    ],
    ids=["max limit", "min limit", "mode"],
)
def test_dahua_shutter_field_edit_preserves_other_baseline_fields(start_environment, edit, preserved_edit):
    environment = start_environment("dahua", {"VideoInExposure[0][1].Value1": "5"})
    assert get_writer(environment).apply_change({"shutter": "1/30 s"}, *WRITE_REASON)
    environment.device.apply_settings(edit)
    environment.simulation.restart()
    environment.simulation.stop()
    assert_device_settings(environment.device, environment.baseline_settings | preserved_edit)
