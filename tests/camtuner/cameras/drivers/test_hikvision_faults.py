"""The Hikvision driver's handling of ISAPI status codes."""

import flask
import pytest

from camtuner.cameras.base import DeviceBusyError, LoginRefusedError, RequestRefusedError, UnusableFrameError
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.camtuner.cameras.drivers.test_hikvision import HikvisionStub, format_status

pytestmark = pytest.mark.usefixtures("skip_retry_delays")

IMAGE_PATH = "/ISAPI/Image/channels/1"
SNAPSHOT_PATH = "/ISAPI/Streaming/channels/101/picture"
PROXY_SNAPSHOT_PATH = "/ISAPI/ContentMgmt/StreamingProxy/channels/101/picture"
BUSY = (format_status(2, "deviceBusy"), 503)
DEVICE_ERROR = (format_status(3, "deviceError"), 500)
BAD_CONTENT = (format_status(6, "badXmlContent"), 400)


class FaultyHikvision(HikvisionStub):
    """Returns the queued `responses` of each method and path before it answers normally."""

    def __init__(self):
        super().__init__()
        self.responses = {}
        self.applies_failed_put = False

    def handle_request(self):
        """Returns the next queued response for the current request, or else the normal one."""
        queue = self.responses.get((flask.request.method, flask.request.path))
        if not queue:
            return super().handle_request()
        if self.applies_failed_put:
            super().handle_request()
        return queue.pop(0)


@pytest.fixture
def camera():
    """A Hikvision stub with no queued responses."""
    return FaultyHikvision()


@pytest.mark.parametrize("is_applied", [False, True])
@pytest.mark.parametrize("response", [BUSY, DEVICE_ERROR])
def test_transient_put_error_applies_write_once(connect_driver, camera, response, is_applied):
    driver = connect_driver(camera)
    camera.responses["PUT", IMAGE_PATH] = [response]
    camera.applies_failed_put = is_applied
    driver.write_settings({"gain": 70})
    assert driver.read_settings()["gain"] == 70
    assert camera.put_count == 1


@pytest.mark.parametrize(("method", "is_refused"), [("GET", True), ("PUT", False)])
def test_persistent_busy_error_reports_whether_write_was_sent(connect_driver, camera, method, is_refused):
    driver = connect_driver(camera)
    camera.responses[method, IMAGE_PATH] = [BUSY] * 4
    with pytest.raises(DeviceBusyError, match="code 2, deviceBusy") as error:
        driver.write_settings({"gain": 70})
    assert isinstance(error.value, RequestRefusedError) == is_refused
    assert len(camera.responses[method, IMAGE_PATH]) == 1


def test_low_privilege_is_authorization_error(connect_driver, camera):
    camera.responses["PUT", IMAGE_PATH] = [(format_status(4, "lowPrivilege"), 403)]
    with pytest.raises(LoginRefusedError, match="operator rights"):
        connect_driver(camera).write_settings({"gain": 70})


@pytest.mark.parametrize("response", ["", "<R><statusCode>0</statusCode><statusString>OK</statusString></R>"])
def test_alternative_acknowledgement_is_accepted(connect_driver, camera, response):
    driver = connect_driver(camera)
    camera.responses["PUT", IMAGE_PATH] = [response]
    camera.applies_failed_put = True
    driver.write_settings({"gain": 70})
    assert driver.read_settings()["gain"] == 70


@pytest.mark.parametrize("path", [IMAGE_PATH, f"{IMAGE_PATH}/capabilities", "/ISAPI/Image/channels"])
def test_device_error_is_not_reported_as_absent_channel(connect_driver, camera, path):
    driver = connect_driver(camera)
    camera.responses["GET", path] = [DEVICE_ERROR] * 3
    with pytest.raises(DeviceBusyError, match="deviceError"):
        driver.identify_device()


@pytest.mark.parametrize("path", [f"{IMAGE_PATH}/capabilities", "/ISAPI/Image/channels"])
def test_repeated_device_error_for_optional_resource_means_absent(connect_driver, camera, path):
    camera.responses["GET", path] = [DEVICE_ERROR] * 6
    assert "gain" in connect_driver(camera).identify_device().controls


@pytest.mark.parametrize(
    ("path", "response"),
    [(IMAGE_PATH, DEVICE_ERROR), (f"{IMAGE_PATH}/capabilities", BUSY), ("/ISAPI/Image/channels", BUSY)],
)
def test_transient_error_fails_first_identification(connect_driver, camera, path, response):
    camera.responses["GET", path] = [response] * 3
    with pytest.raises(DeviceBusyError, match="cannot serve"):
        connect_driver(camera)


def test_proxy_is_used_if_all_direct_paths_fail(connect_driver, camera):
    camera.responses = {("GET", path): [DEVICE_ERROR] * 3 for path in (IMAGE_PATH, f"{IMAGE_PATH}/capabilities")}
    assert "gain" in connect_driver(camera).read_settings()


@pytest.mark.parametrize("proxy_response", [("", 404), "<ImageChannel><id>2</id></ImageChannel>"])
def test_absent_or_different_proxy_channel_reports_device_error(connect_driver, camera, proxy_response):
    camera.responses["GET", f"{IMAGE_PATH}/capabilities"] = [DEVICE_ERROR] * 3
    camera.responses["GET", "/ISAPI/ContentMgmt/ImageProxy/channels/1"] = [proxy_response]
    with pytest.raises(DeviceBusyError, match="deviceError"):
        connect_driver(camera)


def test_channel_list_is_required_if_settings_have_no_id(connect_driver, camera):
    del camera.sections["id"]
    camera.responses["GET", "/ISAPI/Image/channels"] = [DEVICE_ERROR] * 3
    with pytest.raises(DeviceBusyError, match="deviceError"):
        connect_driver(camera, channel=2)


def test_transient_snapshot_error_is_retried(connect_driver, camera, street_image):
    camera.responses["GET", SNAPSHOT_PATH] = [DEVICE_ERROR, BUSY, encode_jpeg(street_image)]
    assert connect_driver(camera).capture_frame().shape == street_image.shape


def test_persistent_snapshot_error_names_code_and_rtsp(connect_driver, camera):
    camera.responses["GET", SNAPSHOT_PATH] = [DEVICE_ERROR] * 3
    with pytest.raises(UnusableFrameError, match=r"code 3, deviceError.*`rtsp`"):
        connect_driver(camera).capture_frame()


@pytest.mark.parametrize(
    ("body", "expected_error", "expected_message"),
    [
        (format_status(4, "notSupport"), UnusableFrameError, r"code 4, notSupport.*`rtsp`"),
        (format_status(2, "deviceBusy"), UnusableFrameError, "code 2, deviceBusy"),
        (format_status(4, "lowPrivilege"), LoginRefusedError, "operator rights"),
        ("<html>Forbidden</html>", LoginRefusedError, "operator rights"),
        ("", LoginRefusedError, "operator rights"),
    ],
)
def test_snapshot_403_is_classified_by_response_status(connect_driver, camera, body, expected_error, expected_message):
    camera.responses["GET", SNAPSHOT_PATH] = [(body, 403)] * 3
    with pytest.raises(expected_error, match=expected_message):
        connect_driver(camera).capture_frame()


def test_failing_proxy_does_not_replace_direct_snapshot_path(connect_driver, camera, street_image):
    camera.responses["GET", SNAPSHOT_PATH] = [BAD_CONTENT, encode_jpeg(street_image)]
    camera.responses["GET", PROXY_SNAPSHOT_PATH] = [("", 404)] * 2
    driver = connect_driver(camera)
    with pytest.raises(UnusableFrameError, match="badXmlContent"):
        driver.capture_frame()
    assert driver.capture_frame().shape == street_image.shape


@pytest.mark.parametrize("method_name", ["identify_device", "read_settings"])
@pytest.mark.parametrize("body", ["", "<!DOCTYPE html><html><body>Service Unavailable</body></html>"])
def test_error_page_is_not_another_camera(connect_driver, camera, body, method_name):
    driver = connect_driver(camera)
    camera.responses["GET", "/ISAPI/System/deviceInfo"] = [(body, 503)] * 2
    with pytest.raises(DeviceBusyError, match="HTTP 503"):
        getattr(driver, method_name)()


@pytest.mark.parametrize("body", ["", "<html><body>Service Unavailable</body></html>"])
def test_put_error_without_status_is_not_acknowledgement(connect_driver, camera, body):
    driver = connect_driver(camera)
    camera.responses["PUT", IMAGE_PATH] = [(body, 503)] * 3
    with pytest.raises(DeviceBusyError, match="did not apply"):
        driver.write_settings({"gain": 70})
