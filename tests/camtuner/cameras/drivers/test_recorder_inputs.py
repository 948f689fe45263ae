"""The Hikvision and Dahua drivers identify the camera on a recorder's channel, and discard its password."""

import flask
import pytest

from camtuner.cameras.base import CameraError, CameraReplacedError, DeviceBusyError
from camtuner.cameras.connect import open_camera
from camtuner.config.secrets import Passwords
from camtuner.guard.commands import Guard, WrongDeviceError
from camtuner.tools.check.bundle import ExchangeRecorder
from tests.camtuner.cameras.drivers.test_dahua import (
    FIRST_VIEW,
    MOSAIC_VIEW,
    SECOND_VIEW,
    THIRD_VIEW,
    DahuaStub,
    assert_shows_view,
)
from tests.camtuner.cameras.drivers.test_hikvision import HikvisionStub, format_status
from tests.support import WRITE_REASON, create_camera_config
from tests.vendors import PASSWORD
from virtual_camera.server.login import DigestLogin

pytestmark = pytest.mark.usefixtures("skip_retry_delays")

CAMERA_PASSWORD = "camera-secret"
UUID_KEY_FORMAT = "RemoteDevice.uuid:System_CONFIG_NETCAMERA_INFO_{}"


class HikvisionRecorder(HikvisionStub):
    """An NVR that lists `serials` by channel index, or returns `table_response` for that list if it is set."""

    def __init__(self):
        super().__init__()
        self.serials = {0: "CAM7", 1: "OTHER5"}
        self.table_response = None

    def handle_request(self):
        """Returns the device information, the input list, or else the response of a camera."""
        if flask.request.path.endswith("deviceInfo"):
            return "<DeviceInfo><serialNumber>H71</serialNumber><deviceType>NVR</deviceType></DeviceInfo>"
        if "InputProxy" not in flask.request.path:
            return super().handle_request()
        elements = "".join(
            f'<InputProxyChannel version="1.0"><id>{index + 1}</id><name>Gate & yard</name><sourceInputPortDescriptor>'
            f"<password>{CAMERA_PASSWORD}</password><serialNumber>{serial}</serialNumber>"
            "</sourceInputPortDescriptor></InputProxyChannel>"
            for index, serial in self.serials.items()
        )
        return self.table_response or f"<InputProxyChannelList>{elements}</InputProxyChannelList>"


class DahuaRecorder(DahuaStub):
    """An NVR that lists `serials` by channel index, or returns `table_response` for that table if it is set."""

    def __init__(self, snapshots=None):
        super().__init__(snapshots=snapshots, channel_count=4)
        self.serials = {0: "CAM7", 1: "OTHER5"}
        self.table_response = None
        self.key_format = UUID_KEY_FORMAT
        self.mac_address = "ff:ff:ff:ff:ff:ff"
        self.device_class = "NVR"

    def handle_request(self):
        """Returns the device class, the input table, or else the response of a camera."""
        if flask.request.args.get("action") == "getDeviceClass":
            return f"class={self.device_class}\r\n"
        if flask.request.args.get("name") != "RemoteDevice":
            return super().handle_request()
        lines = []
        for index in range(4):
            fields = {
                "Enable": str(index in self.serials).lower(),
                "Mac": self.mac_address,
                "Password": CAMERA_PASSWORD,
                "SerialNo": self.serials.get(index, "STALE3"),
                "VideoInputs[0].MainStreamUrl": f"rtsp://admin:{CAMERA_PASSWORD}@camera.invalid/",
            }
            lines += [f"table.{self.key_format.format(index)}.{name}={text}" for name, text in fields.items()]
        return self.table_response or "\r\n".join(lines)


@pytest.fixture(params=[HikvisionRecorder, DahuaRecorder])
def recorder(request):
    """A recorder of each vendor, with cameras on its first two channels."""
    return request.param()


@pytest.fixture
def start_guard(connect_driver, store, clock):
    """Returns a function that connects a new `Guard` to a recorder, as a new process would."""
    return lambda stub: Guard(create_camera_config(protocol=stub.protocol), connect_driver(stub), store, clock)


def read_brightness_values(driver):
    """Returns the distinct brightness values of all profiles."""
    return {value for name, value in driver.read_settings().items() if name.endswith("brightness")}


def test_swapped_camera_is_detected(connect_driver, recorder):
    driver = connect_driver(recorder)
    recorder.serials[0] = "CAM8"
    with pytest.raises(CameraReplacedError):
        driver.read_settings()
    assert driver.identify_device().serial.endswith("camera CAM8")


def test_swap_on_other_channel_is_ignored(connect_driver, recorder):
    driver = connect_driver(recorder)
    recorder.serials[1] = "CAM8"
    assert read_brightness_values(driver) == {50}


def test_swapped_camera_does_not_get_predecessor_baseline(connect_driver, start_guard, recorder):
    assert start_guard(recorder).get_writer().apply_change({"brightness": 90}, *WRITE_REASON)
    recorder.serials[0] = "CAM8"
    with pytest.raises(WrongDeviceError):
        start_guard(recorder).restore_baseline(*WRITE_REASON)
    assert 90 in read_brightness_values(connect_driver(recorder))


def test_record_without_camera_serial_is_restored(connect_driver, start_guard, recorder):
    """Earlier releases stored the ID of the channel, as for a recorder that does not list its cameras."""
    recorder.table_response = ("", 404)
    assert start_guard(recorder).get_writer().apply_change({"brightness": 90}, *WRITE_REASON)
    recorder.table_response = None
    start_guard(recorder).restore_baseline(*WRITE_REASON)
    assert read_brightness_values(connect_driver(recorder)) == {50}


@pytest.mark.parametrize("method_name", ["identify_device", "read_settings"])
@pytest.mark.parametrize("serial", ["", "00000000"])
def test_omitted_serial_is_not_replacement(connect_driver, recorder, serial, method_name):
    driver = connect_driver(recorder)
    recorder.serials[0] = serial
    with pytest.raises(DeviceBusyError, match="no longer reports"):
        getattr(driver, method_name)()


@pytest.mark.parametrize("response", [("", 403), (format_status(4, "lowPrivilege"), 403), ("Error", 500)])
def test_unreadable_table_is_optional(connect_driver, recorder, response):
    recorder.table_response = response
    assert read_brightness_values(connect_driver(recorder)) == {50}


@pytest.mark.parametrize("nonce_suffix", ["", ", stale=true"])
def test_401_for_table_is_not_rejected_login(serve_view, recorder, nonce_suffix):
    login = DigestLogin("operator", PASSWORD)
    recorder.table_response = ("", 401, {"WWW-Authenticate": f'Digest realm="recorder", nonce="1"{nonce_suffix}'})

    def handle_request():
        """Answers every request for the table with 401, and authenticates the others."""
        is_table = "InputProxy" in flask.request.url or "RemoteDevice" in flask.request.url
        return recorder.table_response if is_table else login.authenticate_request() or recorder.handle_request()

    url = serve_view(handle_request)
    config = create_camera_config(url=url, protocol=recorder.protocol, username="operator", password_env="SECRET")
    with open_camera(config, Passwords(PASSWORD, None)) as driver:
        for _ in range(5):
            driver.identify_device()
        assert read_brightness_values(driver) == {50}


def test_response_listener_gets_no_camera_password(serve_view, recorder):
    config = create_camera_config(url=serve_view(recorder.handle_request), protocol=recorder.protocol)
    responses = []
    with open_camera(config, Passwords(None, None), lambda _call, _status, body: responses.append(body)) as driver:
        driver.identify_device()
    assert b"CAM7" in b"".join(responses)
    assert CAMERA_PASSWORD.encode() not in b"".join(responses)


@pytest.mark.parametrize("private_text", [CAMERA_PASSWORD, "CAM7", "OTHER5"])
def test_bundle_omits_private_input_fields(serve_view, recorder, private_text):
    config = create_camera_config(url=serve_view(recorder.handle_request), protocol=recorder.protocol)
    exchange_recorder = ExchangeRecorder(config)
    with open_camera(config, Passwords(None, None), exchange_recorder.record_exchange) as driver:
        driver.identify_device()
    assert private_text not in str(exchange_recorder.build_bundle())


@pytest.mark.parametrize(
    ("attributes", "expected_serial"),
    [
        ({"key_format": "RemoteDevice[{}]"}, "D71 camera CAM7"),
        ({"serials": {0: ""}, "mac_address": "02:00:00:AB:00:07"}, "D71"),
        ({"serials": {1: "OTHER5"}}, "D71"),
        ({"device_class": "XVR"}, "D71"),
    ],
)
def test_dahua_device_id(connect_driver, attributes, expected_serial):
    recorder = DahuaRecorder()
    vars(recorder).update(attributes)
    assert connect_driver(recorder).device.serial == expected_serial


@pytest.mark.parametrize(
    ("enabled_channels", "snapshots"),
    [
        pytest.param((0, 1, 2), {1: FIRST_VIEW, 2: SECOND_VIEW, 3: THIRD_VIEW}, id="one-based, last empty"),
        pytest.param((1, 2, 3), {1: SECOND_VIEW, 2: THIRD_VIEW, 3: FIRST_VIEW}, id="zero-based, first empty"),
        pytest.param((0, 1), {0: FIRST_VIEW, 1: FIRST_VIEW, 2: SECOND_VIEW}, id="alias, last empty"),
        pytest.param((1,), {2: SECOND_VIEW}, id="one-based, one camera"),
        pytest.param((1,), {1: SECOND_VIEW}, id="zero-based, one camera"),
    ],
)
def test_dahua_empty_channels_identify_snapshot_index(connect_driver, enabled_channels, snapshots):
    recorder = DahuaRecorder(snapshots)
    recorder.serials = dict.fromkeys(enabled_channels, "CAM7")
    assert_shows_view(connect_driver(recorder, channel=2).capture_frame(), SECOND_VIEW)


@pytest.mark.parametrize(
    ("enabled_channels", "snapshots"),
    [
        pytest.param((0, 1, 2), {1: FIRST_VIEW, 2: SECOND_VIEW}, id="offline camera"),
        pytest.param((1,), {1: SECOND_VIEW, 2: MOSAIC_VIEW, 3: MOSAIC_VIEW}, id="placeholder images"),
    ],
)
def test_dahua_empty_channels_may_be_inconclusive(connect_driver, enabled_channels, snapshots):
    recorder = DahuaRecorder(snapshots)
    recorder.serials = dict.fromkeys(enabled_channels, "CAM7")
    with pytest.raises(CameraError, match="Cannot establish"):
        connect_driver(recorder, channel=2).capture_frame()
