"""The Dahua driver's handling of exposure modes, profile selection, time periods and device errors."""

from collections import defaultdict

import flask
import pytest

from camtuner.cameras.base import (
    CameraError,
    CameraReplacedError,
    DeviceBusyError,
    LoginRefusedError,
    SettingRefusedError,
    UnusableFrameError,
)
from camtuner.core.events import ReasonCode
from camtuner.guard.commands import Guard
from tests.camtuner.cameras.drivers.test_dahua import (
    FIRST_VIEW,
    REJECTION,
    SECOND_VIEW,
    SERVER_ERROR,
    DahuaStub,
    assert_shows_view,
)
from tests.support import WRITE_REASON, create_camera_config

pytestmark = pytest.mark.usefixtures("skip_retry_delays")

FORBIDDEN = ("Authority:check failure\r\n", 403)
ERROR_WITH_STATUS_200 = ("Error: Error -1 getting param in name=VideoInMode\r\n", 200)
AUTOMATIC_EXPOSURE = {"Mode": "0", "Value1": "0", "Value2": "40", "GainMin": "0", "GainMax": "50"}
DAY_ONLY = {"VideoInMode[0].Mode": "0", "VideoInMode[0].Config[0]": "0"}
ENABLED_PERIOD = "1 00:00:00-24:00:00"
DISABLED_PERIOD = "0 00:00:00-24:00:00"


class UnreliableStub(DahuaStub):
    """A Dahua stub that first sends the responses in `queued_responses`, which is keyed by table name or action."""

    def __init__(self, config=None, snapshots=None, channel_count=1):
        super().__init__(config, snapshots, channel_count)
        self.queued_responses = defaultdict(list)

    def handle_request(self):
        """Returns the next queued response to the current request, or else the normal one."""
        query = flask.request.args
        responses = self.queued_responses[query.get("name") or query.get("action", "snapshot")]
        return responses.pop(0) if responses else super().handle_request()


@pytest.fixture
def start_guard(connect_driver, store, clock):
    """Returns a function that connects a new `Guard` to a stub, as a new process would."""
    return lambda camera: Guard(create_camera_config(protocol="dahua"), connect_driver(camera), store, clock)


def create_camera(*profile_fields, selection=DAY_ONLY):
    """Returns a stub in automatic exposure. Each of `profile_fields` overrides the fields of one profile, in order."""
    config = dict(selection)
    for index, fields in enumerate((*profile_fields, {}, {}, {})[:3]):
        config |= {f"VideoInExposure[0][{index}].{name}": text for name, text in (AUTOMATIC_EXPOSURE | fields).items()}
    return UnreliableStub(config)


def create_recorder(*time_sections):
    """Returns a stub whose `VideoColor` has a row for each of `time_sections`, and whose denoise table has one row."""
    recorder = UnreliableStub()
    recorder.config = {"VideoInDenoise[0][0].3DAutoType.AutoLevel": "40"}
    for index, time_section in enumerate(time_sections):
        recorder.config[f"VideoColor[0][{index}].Brightness"] = "50"
        recorder.config[f"VideoColor[0][{index}].TimeSection"] = time_section
    return recorder


def restore_baseline(guard):
    """Restores the baseline through `guard`."""
    guard.restore_baseline(ReasonCode.RESTORE_REQUESTED, "The test is over.")


@pytest.mark.parametrize(
    ("fields", "expected_cause"),
    [
        ({"Mode": "8"}, "exposure mode Shutter Priority"),
        ({"Mode": "7"}, "exposure mode Gain Priority"),
        ({"Mode": "5"}, "exposure mode Iris Priority"),
        ({"Mode": "9"}, "exposure mode 9"),
        ({"Mode": "4", "Value1": "20", "Value2": "20"}, "fixed shutter of 1/50 s"),
        ({"Mode": "4", "Value1": "333.33", "Value2": "333.33"}, "fixed shutter of 1/3 s"),
        ({"Mode": "4", "Value1": "100", "Value2": "300"}, "starts at 100 ms"),
    ],
)
def test_untunable_shutter_names_mode(start_guard, fields, expected_cause):
    writer = start_guard(create_camera(fields)).get_writer()
    assert expected_cause in writer.device.untunable_reasons["shutter"]
    assert writer.get_allowed_values()["shutter"] == ()


@pytest.mark.parametrize(("mode", "is_ignored"), [("0", True), ("4", False), ("7", False)])
def test_gain_limit_is_ignored_in_automatic_mode(start_guard, mode, is_ignored):
    writer = start_guard(create_camera({"Mode": mode})).get_writer()
    assert writer.device.is_control_ignored("gain", {"shutter": writer.ownership.values["day.shutter"]}) == is_ignored


def test_shutter_priority_excludes_gain(start_guard):
    writer = start_guard(create_camera({"Mode": "8"})).get_writer()
    assert "Shutter Priority" in writer.device.untunable_reasons["gain"]
    assert writer.get_allowed_values()["gain"] == ()


def test_restore_works_after_switch_to_shutter_priority(start_guard):
    camera = create_camera()
    expected_config = camera.config | {"VideoInExposure[0][0].Mode": "8"}
    assert start_guard(camera).get_writer().apply_change({"shutter": "1/50 s", "gain": 80}, *WRITE_REASON)
    camera.config["VideoInExposure[0][0].Mode"] = "8"
    restore_baseline(start_guard(camera))
    assert camera.config == expected_config


@pytest.mark.parametrize("time_ms", ["20", "333.33"])
def test_fixed_shutter_of_inactive_profile_restricts_nothing(start_guard, time_ms):
    writer = start_guard(create_camera({}, {"Mode": "4", "Value1": time_ms, "Value2": time_ms})).get_writer()
    assert "1/100 s" in writer.get_allowed_values()["shutter"]
    assert writer.device.untunable_reasons == {}


def test_fixed_shutter_of_candidate_profile_is_not_written(start_guard):
    camera = create_camera({"Mode": "4", "Value1": "20", "Value2": "20"}, selection={"VideoInMode[0].Mode": "2"})
    assert start_guard(camera).get_writer().apply_change({"shutter": "1/100 s"}, *WRITE_REASON)
    assert camera.config["VideoInExposure[0][0].Value2"] == "20"
    assert camera.config["VideoInExposure[0][1].Value2"] == "10"


def test_tuning_stays_above_shortest_limit(start_guard):
    writer = start_guard(create_camera({"Mode": "4", "Value1": "20"})).get_writer()
    assert writer.get_allowed_values()["shutter"] == ("1/30 s",)


def test_shutter_range_is_not_inverted_after_profile_switch(start_guard):
    camera = create_camera({}, {"Mode": "4", "Value1": "20"})
    guard = start_guard(camera)
    writer = guard.get_writer()
    camera.config["VideoInMode[0].Config[0]"] = "1"
    expected_config = dict(camera.config)
    writer.poll_camera()
    assert writer.apply_change({"shutter": "1/100 s"}, *WRITE_REASON)
    assert camera.config["VideoInExposure[0][1].Value1"] == "0.1"
    restore_baseline(guard)
    assert camera.config == expected_config


def test_gain_limit_stays_at_or_above_minimum_gain(start_guard):
    writer = start_guard(create_camera({"Mode": "4", "GainMin": "40"})).get_writer()
    assert min(writer.get_allowed_values()["gain"]) == 40
    assert writer.device.controls["gain"].to_percent(50) == 50


@pytest.mark.parametrize(("mode", "tuned_min_gain"), [("0", "0"), ("4", "40")])
@pytest.mark.parametrize("edit", [{}, {"VideoInExposure[0][0].GainMin": "10"}])
def test_shutter_write_does_not_activate_minimum_gain(start_guard, mode, tuned_min_gain, edit):
    """A stored minimum gain is reset only if the write would activate it. A restore returns it, or keeps an edit."""
    camera = create_camera({"Mode": mode, "GainMin": "40"})
    expected_config = camera.config | edit
    assert start_guard(camera).get_writer().apply_change({"shutter": "1/50 s"}, *WRITE_REASON)
    assert camera.config["VideoInExposure[0][0].GainMin"] == tuned_min_gain
    camera.config |= edit
    restore_baseline(start_guard(camera))
    assert camera.config == expected_config


def test_record_without_minimum_gain_is_restored(start_guard):
    """Earlier versions stored shutter values without the minimum gain, as for a camera that has no such field."""
    camera = create_camera()
    expected_config = camera.config | {"VideoInExposure[0][0].GainMin": "40"}
    del camera.config["VideoInExposure[0][0].GainMin"]
    assert start_guard(camera).get_writer().apply_change({"shutter": "1/50 s"}, *WRITE_REASON)
    camera.config["VideoInExposure[0][0].GainMin"] = "40"
    restore_baseline(start_guard(camera))
    assert camera.config == expected_config


@pytest.mark.parametrize(
    ("selection", "expected_profile"),
    [
        ({"VideoInMode[0].Mode": "1", "VideoInMode[0].Config[0]": "0", "VideoInMode[0].Config[1]": "1"}, "night+day"),
        ({"VideoInMode[0].Mode": "3", "VideoInMode[0].Config[0]": "0", "VideoInMode[0].Config[1]": "1"}, "day"),
        ({"VideoInMode[0][0].Mode": "0", "VideoInMode[0][0].Config[0]": "1"}, "night"),
        ({"VideoInOptions[0].NightOptions.SwitchMode": "0"}, "day"),
        ({"VideoInOptions[0].NightOptions.SwitchMode": "2"}, "night+day"),
        ({"VideoInOptions[0].NightOptions.SwitchMode": "3"}, "night"),
        ({"VideoInOptions[0].NightOptions.SwitchMode": "4"}, "normal"),
        (DAY_ONLY | {"VideoInOptions[0].NightOptions.SwitchMode": "3"}, "day"),
    ],
)
def test_read_reports_profiles_of_each_selection_scheme(connect_driver, selection, expected_profile):
    assert connect_driver(DahuaStub(selection)).read_settings()["profile"] == expected_profile


@pytest.mark.parametrize("selection", [{}, {"VideoInMode[0].Config[0]": "1"}])
def test_disabled_time_period_is_not_written(start_guard, selection):
    recorder = create_recorder(ENABLED_PERIOD, DISABLED_PERIOD)
    recorder.config |= selection
    expected_changes = {"VideoColor[0][0].Brightness": "60", "VideoInDenoise[0][0].3DAutoType.AutoLevel": "70"}
    expected_config = recorder.config | expected_changes
    assert start_guard(recorder).get_writer().apply_change({"brightness": 60, "denoise": 70}, *WRITE_REASON)
    assert recorder.config == expected_config


def test_restore_works_after_second_time_period_is_enabled(start_guard):
    recorder = create_recorder(ENABLED_PERIOD, DISABLED_PERIOD)
    edit = {"VideoColor[0][1].TimeSection": ENABLED_PERIOD}
    expected_config = recorder.config | edit
    assert start_guard(recorder).get_writer().apply_change({"brightness": 60, "denoise": 70}, *WRITE_REASON)
    recorder.config |= edit
    guard = start_guard(recorder)
    restore_baseline(guard)
    assert recorder.config == expected_config
    assert guard.get_writer().ownership.values["profile"] == "day+night"
    assert "time period" in guard.get_writer().device.untunable_reasons["denoise"]


def test_time_sections_of_camera_profiles_are_ignored(connect_driver):
    camera = create_recorder(ENABLED_PERIOD, DISABLED_PERIOD, DISABLED_PERIOD)
    camera.config["VideoInMode[0].Config[0]"] = "1"
    assert connect_driver(camera).read_settings()["profile"] == "night"


@pytest.mark.parametrize("subject", ["VideoInExposure", "VideoInMode", "getSerialNo", "getDeviceType"])
def test_first_identification_retries_failed_request(connect_driver, subject):
    camera = create_camera()
    expected_driver = connect_driver(camera)
    camera.queued_responses[subject] = [REJECTION]
    driver = connect_driver(camera)
    assert driver.device == expected_driver.device
    assert driver.read_settings() == expected_driver.read_settings()


@pytest.mark.parametrize("method_name", ["identify_device", "read_settings"])
@pytest.mark.parametrize("subject", ["VideoInExposure", "VideoInMode", "getSerialNo"])
@pytest.mark.parametrize("response", [REJECTION, SERVER_ERROR, ERROR_WITH_STATUS_200])
def test_failure_of_previously_served_request_is_transient(connect_driver, response, subject, method_name):
    camera = create_camera()
    driver = connect_driver(camera)
    expected_values = driver.read_settings()
    camera.queued_responses[subject] = [response] * 3
    with pytest.raises(DeviceBusyError, match=rf"{subject} .*\(Error"):
        getattr(driver, method_name)()
    assert driver.read_settings() == expected_values


def test_replacement_device_may_lack_table(connect_driver):
    camera = create_camera()
    driver = connect_driver(camera)
    camera.queued_responses["getSerialNo"] = ["sn=D72"] * 2
    with pytest.raises(CameraReplacedError):
        driver.read_settings()
    camera.config = DahuaStub().config
    assert list(driver.identify_device().controls) == ["brightness"]


def test_late_serial_number_is_not_replacement(connect_driver):
    camera = create_camera()
    camera.queued_responses["getSerialNo"] = [REJECTION] * 2
    driver = connect_driver(camera)
    with pytest.raises(DeviceBusyError):
        driver.read_settings()
    assert driver.identify_device().serial == "D71"


@pytest.mark.parametrize("response", [FORBIDDEN, SERVER_ERROR])
def test_repeated_error_for_optional_table_means_absent(connect_driver, response):
    camera = create_camera()
    camera.queued_responses["VideoInDefog"] = [response] * 2
    assert list(connect_driver(camera).device.controls) == ["brightness", "shutter", "gain"]


@pytest.mark.parametrize(("response", "expected_message"), [(FORBIDDEN, "forbids"), (SERVER_ERROR, "HTTP 500")])
def test_error_for_only_image_table_is_reported(connect_driver, response, expected_message):
    camera = create_camera()
    camera.queued_responses["VideoColor"] = [response] * 10
    with pytest.raises(CameraError, match=expected_message):
        connect_driver(camera)


@pytest.mark.parametrize("status", [200, 403])
def test_write_without_rights_is_login_error(connect_driver, status):
    camera = create_camera()
    camera.queued_responses["setConfig"] = [(FORBIDDEN[0], status)]
    with pytest.raises(LoginRefusedError, match="operator rights"):
        connect_driver(camera).write_settings({"day.gain": 70})


def test_forbidden_table_is_refused_setting_if_another_is_writable(connect_driver):
    camera = create_camera()
    driver = connect_driver(camera)
    driver.write_settings({"day.brightness": 60})
    camera.queued_responses["setConfig"] = [FORBIDDEN]
    with pytest.raises(SettingRefusedError, match=r"VideoInExposure \(Authority"):
        driver.write_settings({"day.gain": 70})


@pytest.mark.parametrize(("response", "expected_code"), [(REJECTION, "Bad Request"), (SERVER_ERROR, "HTTP 500")])
def test_snapshot_error_names_code_and_rtsp(connect_driver, response, expected_code):
    driver = connect_driver(
        DahuaStub(snapshots={1: FIRST_VIEW, 2: response, 3: SECOND_VIEW}, channel_count=3), channel=2
    )
    with pytest.raises(UnusableFrameError, match=f"{expected_code}.*`rtsp`"):
        driver.capture_frame()


def test_refused_snapshot_is_retried(connect_driver):
    camera = UnreliableStub(snapshots={1: FIRST_VIEW})
    camera.queued_responses["snapshot"] = [REJECTION]
    assert_shows_view(connect_driver(camera).capture_frame(), FIRST_VIEW)


def test_restore_works_in_profile_without_image_controls(start_guard):
    camera = create_camera()
    del camera.config["VideoColor[0][2].Brightness"]
    edit = {"VideoInMode[0].Config[0]": "2"}
    expected_config = camera.config | edit
    assert start_guard(camera).get_writer().apply_change({"brightness": 60, "shutter": "1/50 s"}, *WRITE_REASON)
    camera.config |= edit
    guard = start_guard(camera)
    restore_baseline(guard)
    assert camera.config == expected_config
    assert "normal profile" in guard.get_writer().device.untunable_reasons["brightness"]
    assert not any(guard.get_writer().get_allowed_values().values())
