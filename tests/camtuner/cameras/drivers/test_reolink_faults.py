"""The Reolink driver's handling of error codes and exposure modes, against the virtual camera."""

from copy import deepcopy

import flask
import pytest

from camtuner.cameras.base import (
    DeviceBusyError,
    PasswordRefusedError,
    RequestRefusedError,
    SettingRefusedError,
    StaleReadingError,
    UnusableFrameError,
)
from camtuner.cameras.drivers.reolink_exposure import describe_untunable_controls
from camtuner.cameras.drivers.reolink_session import ReolinkSession
from camtuner.cameras.http import CameraHttp
from tests.camtuner.cameras.drivers.test_exposure_restore import RecorderStub
from tests.support import PASSWORD, create_camera_config
from tests.vendors import open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera

pytestmark = pytest.mark.usefixtures("skip_retry_delays")


@pytest.fixture
def server(small_footage):
    """A virtual Reolink with a `driver`. `codes` queues errors by command: an `rspCode`, or a positive HTTP status."""
    codes = {}

    def inject_error():
        """Removes and returns the next queued error for the current command, or returns None."""
        queue = codes.get(flask.request.args["cmd"])
        if not queue:
            return None
        code = queue.pop(0)
        return ("", code) if code > 0 else [{"code": 1, "error": {"rspCode": code}}]

    with (
        serve_vendor_camera("reolink", VirtualCamera(small_footage), inject_error) as server,
        open_driver(server.entry) as driver,
    ):
        server.codes = codes
        server.driver = driver
        yield server


def identify_with_isp(server, **fields):
    """Sets `fields` in the camera's `Isp` object, as a user would, and returns the identified `Device`."""
    server.device.current_settings["Isp"] |= fields
    return server.driver.identify_device()


@pytest.mark.parametrize("code", [-17, -21, 502])
def test_single_error_of_each_command_is_retried(server, code):
    server.driver.identify_device()
    server.codes |= {command: [code] for command in ("GetIsp", "GetLocalLink", "SetIsp")}
    server.driver.write_settings({"shutter": "1/50 s"})
    server.device.sessions.clear()
    assert server.driver.read_settings()["shutter"] == "1/50 s"


@pytest.mark.parametrize(("command", "is_refused"), [("GetIsp", True), ("SetIsp", False)])
def test_persistent_transient_error_reports_whether_write_was_sent(server, command, is_refused):
    server.driver.identify_device()
    server.codes[command] = [-12] * 4
    with pytest.raises(DeviceBusyError, match="-12") as error:
        server.driver.write_settings({"shutter": "1/50 s"})
    assert isinstance(error.value, RequestRefusedError) == is_refused
    assert server.codes[command] == [-12]


def test_invalid_value_is_refused_without_retry(server):
    server.driver.identify_device()
    server.codes["SetIsp"] = [-4]
    with pytest.raises(SettingRefusedError, match="-4"):
        server.driver.write_settings({"shutter": "1/50 s"})


@pytest.mark.parametrize("code", [-12, -4])
def test_failed_mac_address_read_is_not_replacement(server, code):
    server.driver.identify_device()
    server.codes["GetLocalLink"] = [code] * 3
    with pytest.raises(DeviceBusyError):
        server.driver.read_settings()


def test_transient_snapshot_error_is_retried(server):
    server.codes["Snap"] = [-17, -21]
    assert server.driver.capture_frame().ndim == 3


def test_snapshot_is_retried_after_http_404(server):
    server.codes["Snap"] = [404]
    assert server.driver.capture_frame().ndim == 3


@pytest.mark.parametrize("code", [-17, -49])
def test_persistent_snapshot_error_names_code_and_rtsp(server, code):
    server.codes["Snap"] = [code] * 3
    with pytest.raises(UnusableFrameError, match=f"code {code}.*`rtsp`"):
        server.driver.capture_frame()


@pytest.mark.parametrize("code", [-5, -105, -507, -17])
def test_busy_login_is_not_rejected_password(server, code):
    server.codes["Login"] = [code] * 2
    for _ in range(2):
        with pytest.raises(DeviceBusyError, match=str(code)):
            server.driver.identify_device()
    assert server.driver.identify_device().controls


def test_unknown_user_is_credential_error(server):
    server.codes["Login"] = [-501]
    with pytest.raises(PasswordRefusedError):
        server.driver.identify_device()


@pytest.mark.parametrize("mode", ["Auto", "Manual"])
def test_tuned_shutter_clears_lower_limit_until_restore(server, mode):
    identify_with_isp(server, exposure=mode, shutter={"min": 33, "max": 125})
    original_settings = deepcopy(server.device.current_settings)
    baseline = server.driver.read_settings()["shutter"]
    server.driver.write_settings({"shutter": "1/100 s"})
    assert server.device.current_settings["Isp"]["shutter"] == {"min": 0, "max": 10}
    server.driver.write_settings({"shutter": baseline})
    assert server.device.current_settings == original_settings


def test_unread_lower_limit_prevents_write(server):
    server.driver.identify_device()
    server.device.current_settings["Isp"]["shutter"]["min"] = 30
    with pytest.raises(StaleReadingError):
        server.driver.write_settings({"shutter": "1/100 s"})


def test_gain_limit_stays_at_or_above_lower_limit(server):
    identify_with_isp(server, exposure="Manual", gain={"min": 40, "max": 62})
    server.driver.write_settings({"gain": 20})
    assert server.device.current_settings["Isp"]["gain"] == {"min": 40, "max": 40}


def test_gain_is_restorable_in_auto_mode(server):
    device = identify_with_isp(server, exposure="Auto", gain={"min": 1, "max": 80})
    assert "Auto" in device.untunable_reasons["gain"]
    server.driver.write_settings({"gain": 62})
    assert server.driver.read_settings()["gain"] == 62


@pytest.mark.parametrize("name", ["shutter", "gain"])
def test_fixed_pair_is_untunable(server, name):
    device = identify_with_isp(server, exposure="Manual", **{name: {"min": 30, "max": 30}})
    assert list(device.untunable_reasons) == [name]


def test_shutter_is_untunable_without_limited_mode():
    isp = {"exposure": "Auto", "shutter": {"min": 0, "max": 125}}
    reasons = describe_untunable_controls(isp, isp | {"exposure": ["Auto", "Manual"]})
    assert "does not offer Anti-Smearing" in reasons["shutter"]


@pytest.mark.parametrize("shutter", [{"max": 20}, {"min": 0}, {"min": 30, "max": 20}, 20])
def test_virtual_camera_refuses_invalid_shutter_range(server, shutter):
    session = ReolinkSession(CameraHttp(create_camera_config(**server.entry), PASSWORD))
    with pytest.raises(RequestRefusedError, match="code -4"):
        session.send_command("SetIsp", {"Isp": {"shutter": shutter}}, 0)


def test_tuning_does_not_fix_gain_at_lower_limit(server):
    device = identify_with_isp(server, exposure="Manual", gain={"min": 40, "max": 62})
    assert min(device.controls["gain"].list_steps()) == 41


@pytest.mark.parametrize("fields", [{"exposure": "Anti-Smearing"}, {"gain": {"min": 40, "max": 62}}])
def test_changed_gain_restriction_requires_identification(server, fields):
    identify_with_isp(server, exposure="Manual")
    server.device.current_settings["Isp"] |= fields
    with pytest.raises(RequestRefusedError, match="read again"):
        server.driver.read_settings()
    server.driver.identify_device()
    assert server.driver.read_settings()["gain"] == 62


@pytest.mark.parametrize("status", [404, 502])
def test_http_error_replaces_session(server, status):
    server.driver.identify_device()
    (old_token,) = server.device.sessions
    server.codes["GetIsp"] = [status]
    server.driver.read_settings()
    (new_token,) = server.device.sessions
    assert new_token != old_token


def test_repeated_http_errors_cause_one_login(server):
    server.driver.identify_device()
    server.codes["GetIsp"] = [502]
    server.driver.read_settings()
    expected_tokens = set(server.device.sessions)
    server.codes["GetIsp"] = [502]
    server.driver.read_settings()
    assert set(server.device.sessions) == expected_tokens


@pytest.mark.parametrize("status", [404, 502])
def test_api_outage_preserves_session(server, status):
    server.driver.identify_device()
    expected_tokens = set(server.device.sessions)
    server.codes |= {command: [status] * 3 for command in ("GetImage", "GetDevInfo")}
    with pytest.raises(DeviceBusyError, match="no result"):
        server.driver.read_settings()
    assert set(server.device.sessions) == expected_tokens


class BatteryCameraStub(RecorderStub):
    """A recorder whose first channel has a sleeping camera. `GetImage` times out unless `can_wake` is set."""

    def __init__(self):
        super().__init__(channel_count=4)
        self.objects["status"] = [{"channel": 0, "online": 1, "uid": "UID7", "sleep": 1}]
        self.can_wake = True

    def handle_request(self):
        """Returns the JSON result of the current command."""
        if flask.request.args["cmd"] == "GetImage" and not self.can_wake:
            return [{"code": 1, "error": {"rspCode": -8}}]
        return super().handle_request()


def test_sleeping_camera_is_writable(connect_driver):
    recorder = BatteryCameraStub()
    connect_driver(recorder).write_settings({"brightness": 90})
    assert recorder.objects["Image"]["bright"] == 90


def test_timeout_of_sleeping_camera_names_cause(connect_driver):
    recorder = BatteryCameraStub()
    recorder.can_wake = False
    with pytest.raises(DeviceBusyError, match=r"asleep.*code -8"):
        connect_driver(recorder)
