"""The VAPIX driver's handling of exposure modes, lower limits and failed requests."""

import flask
import pytest

from camtuner.cameras.base import DeviceBusyError, LoginRefusedError, PasswordRefusedError, SettingRefusedError
from camtuner.cameras.drivers.exposure_restrictions import RestrictionsChangedError
from camtuner.core.events import ReasonCode
from camtuner.guard.commands import Guard
from tests.support import create_camera_config

SENSOR_PREFIX = "ImageSource.I0.Sensor."
RANGES = {"Brightness": (0, 100), "ExposureValue": (0, 100), "MaxGain": (0, 100), "MaxExposureTime": (-60, 2000000)}
DEFAULT_PARAMETERS = {
    "Brightness": "50",
    "Exposure": "auto",
    "ExposureValue": "50",
    "ManualGainControl": "no",
    "ManualShutterControl": "no",
    "MaxExposureTime": "100000",
    "MaxGain": "80",
    "MinExposureTime": "1",
    "MinGain": "0",
}
UNAUTHORIZED = ("", 401, {"WWW-Authenticate": 'Digest realm="r", nonce="n"'})


class AxisStub:
    """Serves one sensor through `param.cgi`. `responses` replaces the response to an action."""

    protocol = "vapix"

    def __init__(self, **parameters):
        """Creates a stub whose sensor `parameters` override `DEFAULT_PARAMETERS`."""
        self.parameters = DEFAULT_PARAMETERS | parameters
        self.serial = "ACCC8E0000A1"
        self.responses = {}

    def handle_request(self):
        """Returns the response to the current `listdefinitions`, `list` or `update` request."""
        query = flask.request.args.to_dict()
        action = query.pop("action")
        if action in self.responses:
            return self.responses[action]
        if action == "update":
            self.parameters |= {name.removeprefix(SENSOR_PREFIX): text for name, text in query.items()}
            return "OK"
        if action == "list":
            lines = [f"{SENSOR_PREFIX}{name}={text}" for name, text in self.parameters.items()]
            return "\n".join([*lines, f"Properties.System.SerialNumber={self.serial}"])
        definitions = "".join(
            f'<parameter name="{name}"><type><int min="{minimum}" max="{maximum}"/></type></parameter>'
            for name, (minimum, maximum) in RANGES.items()
        )
        return f'<p><group name="{SENSOR_PREFIX[:-1]}">{definitions}</group></p>'


@pytest.mark.parametrize(
    ("parameters", "expected_names", "expected_text"),
    [
        ({"Exposure": "flickerfree50"}, set(), ""),
        ({"Exposure": "hold"}, {"shutter", "gain", "exposure"}, "Hold current"),
        ({"Exposure": "manual"}, {"shutter", "gain", "exposure"}, "Manual"),
        ({"ManualShutterControl": "yes"}, {"shutter"}, "Manual shutter control"),
        ({"ManualShutterControl": "yes", "ManualGainControl": "yes"}, {"shutter", "gain", "exposure"}, "Manual"),
        ({"MinExposureTime": "100000"}, {"shutter"}, "is fixed"),
        ({"MinExposureTime": "-4", "MaxExposureTime": "-8"}, {"shutter"}, "excludes every value"),
        ({"MinGain": "80"}, {"gain"}, "is fixed"),
        ({"MaxGain": "0"}, set(), ""),
    ],
)
def test_identification_names_mode_of_untunable_controls(connect_driver, parameters, expected_names, expected_text):
    reasons = connect_driver(AxisStub(**parameters)).device.untunable_reasons
    assert reasons.keys() == expected_names
    assert all(expected_text in reason for reason in reasons.values())


def test_tuned_shutter_is_restorable_after_mode_change(connect_driver):
    camera = AxisStub()
    driver = connect_driver(camera)
    driver.write_settings({"shutter": "1/50 s"})
    camera.parameters["Exposure"] = "hold"
    with pytest.raises(RestrictionsChangedError):
        driver.read_settings()
    driver.identify_device()
    assert driver.read_settings()["shutter"] == "1/50 s"
    driver.write_settings({"shutter": "1/10 s"})
    assert camera.parameters == DEFAULT_PARAMETERS | {"Exposure": "hold"}


def test_controls_offer_only_values_above_minimum(connect_driver):
    controls = connect_driver(AxisStub(MinExposureTime="20000", MinGain="30")).device.controls
    assert controls["shutter"].values[0] == "1/30 s"
    assert controls["gain"].list_steps() == list(range(31, 101))


def test_minimum_preserves_gain_scale(connect_driver):
    gain = connect_driver(AxisStub(MinGain="30")).device.controls["gain"]
    assert gain.to_percent(50) == 50
    assert gain.bounds == (0, 100)
    assert gain.normalize_value(30) == 30


def test_raised_minimum_requires_new_identification(connect_driver):
    camera = AxisStub()
    driver = connect_driver(camera)
    camera.parameters["MinGain"] = "30"
    with pytest.raises(RestrictionsChangedError):
        driver.read_settings()


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        ("", DeviceBusyError),
        ("<html>Please wait</html>", DeviceBusyError),
        (f"# Error: Error setting '{SENSOR_PREFIX}MaxGain' to '60'!", SettingRefusedError),
    ],
)
def test_only_documented_error_line_rejects_setting(connect_driver, response, expected_error):
    camera = AxisStub()
    camera.responses["update"] = response
    with pytest.raises(expected_error):
        connect_driver(camera).write_settings({"gain": 60})


def test_unauthorized_update_reports_missing_rights(connect_driver):
    camera = AxisStub()
    camera.responses["update"] = UNAUTHORIZED
    with pytest.raises(LoginRefusedError, match="operator rights"):
        connect_driver(camera).write_settings({"gain": 60})


def test_update_reports_changed_password(connect_driver):
    camera = AxisStub()
    driver = connect_driver(camera)
    camera.responses = {"update": UNAUTHORIZED, "list": UNAUTHORIZED}
    with pytest.raises(PasswordRefusedError):
        driver.write_settings({"gain": 60})


@pytest.mark.parametrize("method_name", ["read_settings", "identify_device"])
def test_missing_serial_number_is_transient(connect_driver, method_name):
    camera = AxisStub()
    driver = connect_driver(camera)
    camera.serial = ""
    with pytest.raises(DeviceBusyError, match="serial number"):
        getattr(driver, method_name)()


def test_guard_restores_baseline_after_mode_change(connect_driver, street_image, store, clock):
    camera = AxisStub()
    driver = connect_driver(camera)
    driver.capture_frame = lambda: street_image
    guard = Guard(create_camera_config(), driver, store, clock, lambda _: None)
    guard.get_writer().apply_change({"gain": 60}, ReasonCode.AUDIT, "Test.")
    assert camera.parameters["MaxGain"] == "60"
    camera.parameters["Exposure"] = "hold"
    guard.release_camera(ReasonCode.STOPPING, "Test.")
    assert camera.parameters == DEFAULT_PARAMETERS | {"Exposure": "hold"}
