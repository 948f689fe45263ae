"""The ONVIF driver, tested against a virtual camera that reproduces the quirks of real vendors."""

from contextlib import ExitStack
from types import SimpleNamespace

import flask
import pytest

from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.cameras.connect import open_camera
from camtuner.config.secrets import Passwords
from camtuner.core.controls.device import Control
from camtuner.core.events import EventKind
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.relay import RELAY_PASSWORD, RtspServer
from tests.support import PASSWORD, Simulation, create_camera_config
from tests.vendors import open_driver
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import create_onvif_app
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.onvif import DEFAULT_CONTROL_RANGES, SNAPSHOT_PATH, OnvifDevice
from virtual_camera.server.soap import SoapFault


@pytest.fixture
def serve_onvif(camera):
    """Returns a function that serves the virtual camera over ONVIF and opens a driver for it."""
    with ExitStack() as stack:

        def start_server(
            ranges=DEFAULT_CONTROL_RANGES, password=PASSWORD, client_password=None, before_request=lambda: None
        ):
            """Serves an emulated ONVIF camera, and returns its `device`, `driver`, `request_bodies`, `port` and
            `entry`.

            `client_password` defaults to the device's `password`. `before_request` runs before each request, and a
            result other than None replaces the device's response.
            """
            device = OnvifDevice(camera.virtual, DigestLogin("operator", password), ranges)
            request_bodies = []

            def record_request():
                """Appends the request's body to `request_bodies`, and returns the result of `before_request`."""
                request_bodies.append(flask.request.get_data(as_text=True))
                return before_request()

            app = create_onvif_app(device)
            app.before_request(record_request)
            port = stack.enter_context(serve_wsgi(app))
            config = create_camera_config(
                url=f"http://127.0.0.1:{port}", protocol="ONVIF", username="operator", password_env="X"
            )
            driver = stack.enter_context(open_camera(config, Passwords(client_password or password, None)))
            return SimpleNamespace(
                device=device, driver=driver, request_bodies=request_bodies, port=port, entry=config.access_entry
            )

        yield start_server


@pytest.mark.parametrize(
    "ranges", [DEFAULT_CONTROL_RANGES, {"brightness": (0, 1), "contrast": (1, 15), "colour": (0, 255)}]
)
def test_daemon_tunes_in_fog_and_restores_baseline_for_any_range(serve_onvif, camera, store, clock, ranges):
    camera.virtual.weather = WEATHERS["fog"]
    server = serve_onvif(ranges)
    baseline_values = {control: server.device.get_control_value(control) for control in ranges}
    simulation = Simulation(server.driver, store, clock)
    simulation.run(12)
    assert EventKind.KEPT in simulation.list_event_kinds()
    assert EventKind.CHANGED_BY_OTHERS not in simulation.list_event_kinds()
    assert camera.virtual.settings.contrast > 60
    simulation.session.close()
    assert {control: server.device.get_control_value(control) for control in ranges} == baseline_values


def test_driver_ignores_missing_and_fixed_controls(serve_onvif):
    """Absent and single-value controls are omitted, a range of 0 to 1 is scaled to 1000, and a write sends only its
    control.
    """
    server = serve_onvif({"brightness": (0, 255), "contrast": (7, 7), "colour": (0, 1)})
    assert server.driver.identify_device().controls == {
        "brightness": Control.from_range(0, 255),
        "colour": Control.from_range(0, 1000),
    }
    server.driver.write_settings({"colour": 250})
    assert server.device.get_control_value("colour") == 0.25
    assert "Brightness" not in server.request_bodies[-1]


def test_write_restores_fractional_value_in_integer_range(serve_onvif):
    server = serve_onvif()
    server.device._last_writes["colour"] = (50, 50.196)
    server.driver.identify_device()
    baseline_settings = server.driver.read_settings()
    server.driver.write_settings({"colour": 80})
    assert "<tt:ColorSaturation>80<" in server.request_bodies[-1]
    server.driver.write_settings({"colour": baseline_settings["colour"]})
    assert server.device.get_control_value("colour") == 50.196


def test_session_resynchronizes_after_clock_drift(serve_onvif):
    server = serve_onvif()
    server.device.clock_offset_s = -400 * 86400
    server.driver.identify_device()
    server.device.clock_offset_s += 10
    server.driver.write_settings({"brightness": 0})
    assert server.driver.read_settings()["brightness"] == 0


def test_session_sends_wrong_password_once(serve_onvif):
    """Identification raises `LoginRefusedError` after a single request with a WS-Security token."""
    server = serve_onvif(client_password="wrong")
    with pytest.raises(LoginRefusedError, match="separate accounts"):
        server.driver.identify_device()
    assert sum("UsernameToken" in body for body in server.request_bodies) == 1


def test_session_logs_in_to_digest_only_camera(serve_onvif):
    server = serve_onvif(before_request=lambda: server.device.login.authenticate_request())
    assert server.driver.identify_device().serial


def test_identification_falls_back_to_get_capabilities(serve_onvif):
    """Old firmware lacks `GetServices` and `GetSystemDateAndTime`."""
    server = serve_onvif()
    del server.device.operations["tds:GetServices"]
    del server.device.operations["tds:GetSystemDateAndTime"]
    assert len(server.driver.identify_device().controls) == 4


def test_capture_never_contacts_host_reported_by_camera(serve_onvif, serve_view):
    other_host_requests = []

    def record_request():
        """Appends the current request's headers to `other_host_requests`, and returns an empty response."""
        other_host_requests.append(flask.request.headers)
        return ""

    server = serve_onvif()
    other_host_url = serve_view(record_request).replace("127.0.0.1", "localhost")
    server.device.snapshot_url = other_host_url + SNAPSHOT_PATH
    server.driver.identify_device()
    assert server.driver.capture_frame().shape == (152, 352, 3)
    assert other_host_requests == []


def test_capture_uses_other_port_and_error_omits_snapshot_url(serve_onvif, serve_view, street_image):
    server = serve_onvif()
    responses = [encode_jpeg(street_image), ("", 404)]
    server.device.snapshot_url = serve_view(lambda: responses.pop(0)) + "/password=hunter2?user=admin&pw=hunter2"
    server.driver.identify_device()
    assert server.driver.capture_frame().shape == street_image.shape
    with pytest.raises(CameraError, match="snapshot address") as error:
        server.driver.capture_frame()
    assert "hunter2" not in str(error.value)


def test_capture_without_snapshot_support_uses_stream_on_camera_host(serve_onvif, camera):
    server = serve_onvif(password=RELAY_PASSWORD)
    del server.device.operations["trt:GetSnapshotUri"]
    with RtspServer("digest") as relay, relay.publish_stream("main", camera.virtual.capture):
        server.device.stream_url = f"rtsp://admin:old@camera.invalid:{relay.port}/main"
        server.driver.identify_device()
        assert server.driver.capture_frame().shape == (152, 352, 3)


def test_write_error_omits_soap_fault_text(serve_onvif):
    def raise_fault(_):
        """Raises a `SoapFault` whose text contains a password."""
        raise SoapFault("SettingsInvalid", "echo of hunter2")

    server = serve_onvif()
    server.device.operations["timg:SetImagingSettings"] = raise_fault
    server.driver.identify_device()
    with pytest.raises(CameraError, match=r"^The camera refused SetImagingSettings \(SettingsInvalid\)\. Check"):
        server.driver.write_settings({"contrast": 3})


def test_identification_ignores_all_zero_serial_number(serve_onvif):
    server = serve_onvif()
    server.device.operations["tds:GetDeviceInformation"] = lambda _: "<tds:SerialNumber>00-00-00</tds:SerialNumber>"
    assert server.driver.identify_device().serial == ""


@pytest.mark.parametrize("response", ["<html>Log in</html>", "", ("oops", 500), b"\xff\xfe"])
def test_identification_reports_non_onvif_response(serve_onvif, response):
    server = serve_onvif(before_request=lambda: flask.make_response(response))
    with pytest.raises(CameraError, match="did not answer in ONVIF"):
        server.driver.identify_device()


def test_request_includes_soap_action_and_omits_must_understand(serve_onvif):
    content_types = []
    server = serve_onvif(before_request=lambda: content_types.append(flask.request.content_type))
    server.driver.identify_device()
    assert 'action="http://www.onvif.org/ver20/imaging/wsdl/GetImagingSettings"' in content_types[-1]
    assert "mustUnderstand" not in "".join(server.request_bodies)


def test_session_tolerates_local_time_reported_as_utc(serve_onvif, camera):
    server = serve_onvif()
    local_time_device = OnvifDevice(camera.virtual)
    local_time_device.clock_offset_s = 5.5 * 3600
    server.device.operations["tds:GetSystemDateAndTime"] = local_time_device.operations["tds:GetSystemDateAndTime"]
    assert server.driver.identify_device().controls


def test_identification_parses_slightly_malformed_xml(serve_onvif):
    server = serve_onvif()
    malformed_xml = (
        "<tds:Model>A & B\x01</tds:Model><vendor:Extra vendor:a='1'/><tds:SerialNumber>K92</tds:SerialNumber>"
    )
    server.device.operations["tds:GetDeviceInformation"] = lambda _: malformed_xml
    device = server.driver.identify_device()
    assert device.model == "A & B"
    assert device.serial == "K92"


def test_identification_replaces_placeholder_serial_with_mac_address(serve_onvif):
    server = serve_onvif()
    server.device.operations["tds:GetDeviceInformation"] = lambda _: "<tds:SerialNumber>0123456789</tds:SerialNumber>"
    server.device.operations["tds:GetNetworkInterfaces"] = lambda _: "<tt:HwAddress>00:00:5e:00:53:07</tt:HwAddress>"
    assert server.driver.identify_device().serial == "00:00:5e:00:53:07"


def test_capture_uses_other_port_when_camera_url_has_hostname(serve_onvif, serve_view, street_image):
    server = serve_onvif()
    server.device.snapshot_url = serve_view(lambda: encode_jpeg(street_image)) + "/picture"
    with open_driver(server.entry, url=f"http://localhost:{server.port}") as driver:
        driver.identify_device()
        assert driver.capture_frame().shape == street_image.shape


def test_channel_selects_uncropped_profile_of_one_sensor(serve_onvif):
    """A nonexistent channel is an error, and so is a stream from a multisensor camera without `channel`."""

    def format_profile(token, source_token, width_px):
        """Returns the XML of a media profile that shows `width_px` columns of the sensor `source_token`."""
        return (
            f'<trt:Profiles token="{token}"><tt:VideoSourceConfiguration>'
            f'<tt:SourceToken>{source_token}</tt:SourceToken><tt:Bounds width="{width_px}" height="90"/>'
            "</tt:VideoSourceConfiguration></trt:Profiles>"
        )

    server = serve_onvif()
    cropped_profile = format_profile("crop", "000", 80)
    uncropped_profile = format_profile("whole", "000", 160)
    first_profile = format_profile("first", "other", 160)
    server.device.operations["trt:GetProfiles"] = lambda _: first_profile + cropped_profile + uncropped_profile
    with open_driver(server.entry, channel=2) as driver:
        assert driver.identify_device().serial.endswith("channel 2")
        driver.capture_frame()
        assert "ProfileToken>whole<" in server.request_bodies[-2]
    with open_driver(server.entry, channel=3) as driver, pytest.raises(CameraError, match="no channel 3"):
        driver.identify_device()
    server = serve_onvif()
    server.device.operations["trt:GetProfiles"] = lambda _: uncropped_profile + format_profile("next", "other", 160)
    with open_driver(server.entry, mjpeg="/video") as driver, pytest.raises(CameraError, match="Set `channel`"):
        driver.identify_device()
