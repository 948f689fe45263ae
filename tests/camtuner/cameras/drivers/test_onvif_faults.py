"""The ONVIF driver's handling of offline channels, SOAP faults, exposure modes and failing frame sources."""

from collections import Counter
from unittest.mock import Mock
from xml.etree import ElementTree

import flask
import pytest

from camtuner.cameras.base import (
    CameraError,
    DeviceBusyError,
    LoginRefusedError,
    RequestRefusedError,
    SettingRefusedError,
)
from camtuner.cameras.drivers.exposure_restrictions import RestrictionsChangedError
from camtuner.cameras.drivers.onvif_frames import MAX_READER_FAILURE_COUNT
from camtuner.cameras.drivers.onvif_imaging import ImagingSetting, find_exposure_restrictions
from camtuner.cameras.drivers.onvif_profiles import group_profiles_by_source, select_full_view_profile
from camtuner.cameras.frames import rtsp
from camtuner.core.controls.device import ShutterControl
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.camtuner.cameras.drivers.test_onvif_dependents import OPTIONS, OnvifStub, format_elements, get_local_name

pytestmark = pytest.mark.usefixtures("skip_retry_delays")

ACTION_FAILED = ("Receiver", "Action")
THREE_SOURCES = ["Source001", "Source002", "Source003"]
MANUAL_EXPOSURE = {"Mode": "MANUAL", "MaxGain": "40", "ExposureTime": "1000", "Gain": "12"}


class RecorderStub(OnvifStub):
    """Lists the video sources in `sources`, and answers an operation with its queued `faults` first."""

    def __init__(self, sources=("v",), **elements):
        """Creates the stub. All sources share the imaging `elements`."""
        super().__init__(**elements)
        self.sources = list(sources)
        self.faults = {}
        self.contents = {"GetDeviceInformation": "<SerialNumber>R7</SerialNumber>"}
        self.request_counts = Counter()
        self.written_sources = []

    def handle_request(self):
        """Returns a queued fault, the operation's entry in `contents`, or the response of `OnvifStub`."""
        operation = ElementTree.fromstring(flask.request.get_data()).find("{*}Body")[0]
        name = get_local_name(operation)
        self.request_counts[name] += 1
        if self.faults.get(name):
            codes = "".join(f"<Value>x:{code}</Value>" for code in self.faults[name].pop(0))
            return f"<Envelope><Body><Fault>{codes}</Fault></Body></Envelope>", 500
        if name == "SetImagingSettings":
            self.written_sources.append(operation.findtext("{*}VideoSourceToken"))
        contents = self.contents | {"GetProfiles": "".join(format_profile(source, source) for source in self.sources)}
        if name in contents:
            return f"<Envelope><Body><{name}Response>{contents[name]}</{name}Response></Body></Envelope>"
        return super().handle_request()


def format_profile(token, source_token, attributes=""):
    """Returns the XML of a media profile whose video source configuration has the XML `attributes`."""
    source = f"<SourceToken>{source_token}</SourceToken>"
    configuration = f"<VideoSourceConfiguration {attributes}>{source}</VideoSourceConfiguration>"
    return f'<Profiles token="{token}">{configuration}</Profiles>'


def test_offline_channel_is_not_replaced_by_next_source(connect_driver):
    recorder = RecorderStub(THREE_SOURCES)
    driver = connect_driver(recorder, channel=2)
    recorder.sources.remove("Source002")
    with pytest.raises(DeviceBusyError, match="Channel 2 is offline"):
        driver.identify_device()


def test_new_process_keeps_channel_while_earlier_source_is_offline(connect_driver):
    recorder = RecorderStub(THREE_SOURCES)
    connect_driver(recorder, channel=1)
    recorder.sources.remove("Source001")
    connect_driver(recorder, channel=2).write_settings({"gain": 60})
    assert recorder.written_sources == ["Source002"]


def test_single_source_may_be_renamed(connect_driver):
    camera = RecorderStub(["old"])
    connect_driver(camera)
    camera.sources = ["new"]
    connect_driver(camera).write_settings({"gain": 60})
    assert camera.written_sources == ["new"]


@pytest.mark.parametrize(
    ("sources", "options", "is_tunable"),
    [
        (["Source001", "Source003"], {"mjpeg": "/video"}, False),
        (["Source001", "Source003"], {}, True),
        (["000", "001"], {"mjpeg": "/video"}, True),
        (["101", "201"], {"mjpeg": "/video"}, True),
    ],
)
def test_skipped_source_number_blocks_tuning_from_other_frames(connect_driver, sources, options, is_tunable):
    device = connect_driver(RecorderStub(sources), channel=2, **options).device
    assert device.untunable_reasons.keys() == (set() if is_tunable else device.controls.keys())


@pytest.mark.parametrize("view_mode", ["tt:Dewarp", "tt:Quad", "tt:LeftHalf", "tt:180Panorama"])
def test_profile_selection_prefers_original_view(view_mode):
    profiles = format_profile("part", "v", f'ViewMode="{view_mode}"') + format_profile(
        "whole", "v", 'ViewMode="tt:Fisheye"'
    )
    sources = group_profiles_by_source(f"<Response>{profiles}</Response>")
    assert select_full_view_profile(sources["v"]) == "whole"


@pytest.mark.parametrize("codes", [ACTION_FAILED, ("Receiver", "OutofMemory"), ("Sender", "InvalidArgVal", "NoSource")])
def test_failed_write_is_transient_and_not_repeated(connect_driver, codes):
    camera = RecorderStub()
    camera.faults["SetImagingSettings"] = [codes]
    with pytest.raises(DeviceBusyError, match=codes[-1]) as error:
        connect_driver(camera).write_settings({"gain": 60})
    assert not isinstance(error.value, RequestRefusedError)
    assert camera.request_counts["SetImagingSettings"] == 1


def test_recurring_generic_fault_falls_back_to_controls_alone(connect_driver):
    camera = RecorderStub()
    camera.faults["SetImagingSettings"] = [ACTION_FAILED] * 2
    driver = connect_driver(camera)
    with pytest.raises(DeviceBusyError):
        driver.write_settings({"gain": 60})
    driver.write_settings({"gain": 60})
    assert driver.read_settings()["gain"] == 60


@pytest.mark.parametrize("codes", [("Sender", "InvalidArgVal", "SettingsInvalid"), ("Receiver", "ActionNotSupported")])
def test_invalid_write_raises_setting_refused_error(connect_driver, codes):
    camera = RecorderStub()
    camera.faults["SetImagingSettings"] = [codes] * 2
    with pytest.raises(SettingRefusedError):
        connect_driver(camera).write_settings({"gain": 60})


def test_failed_read_is_retried(connect_driver):
    camera = RecorderStub()
    driver = connect_driver(camera)
    camera.faults["GetImagingSettings"] = [ACTION_FAILED]
    assert driver.read_settings()["gain"] == 80


def test_failed_mac_address_read_is_not_replacement(connect_driver):
    camera = RecorderStub()
    camera.contents["GetDeviceInformation"] = "<SerialNumber>123456</SerialNumber>"
    camera.contents["GetNetworkInterfaces"] = "<HwAddress>00:00:5e:00:53:07</HwAddress>"
    driver = connect_driver(camera)
    camera.faults["GetNetworkInterfaces"] = [ACTION_FAILED] * 3
    with pytest.raises(DeviceBusyError):
        driver.read_settings()


@pytest.mark.parametrize("fault_count", [3, 99])
def test_camera_without_serial_works_despite_mac_address_faults(connect_driver, fault_count):
    camera = RecorderStub()
    camera.contents["GetDeviceInformation"] = "<SerialNumber>123456</SerialNumber>"
    camera.contents["GetNetworkInterfaces"] = "<HwAddress>00:00:5e:00:53:07</HwAddress>"
    camera.faults["GetNetworkInterfaces"] = [("Receiver",)] * fault_count
    assert connect_driver(camera).read_settings()["gain"] == 80


def test_identification_without_known_serial_is_transient(connect_driver):
    camera = RecorderStub()
    camera.contents["GetDeviceInformation"] = "<Model>M</Model><SerialNumber>R7</SerialNumber>"
    driver = connect_driver(camera)
    camera.contents["GetDeviceInformation"] = "<Model>M</Model>"
    with pytest.raises(DeviceBusyError, match="serial number"):
        driver.identify_device()


def test_negative_minimum_exposure_time_is_ignored():
    fields = {"Exposure/MinExposureTime": "-1", "Exposure/MaxExposureTime": "40000"}
    settings = {"shutter": ImagingSetting(ShutterControl.from_span(0, 1))}
    assert find_exposure_restrictions(fields, settings).minimums == {}


@pytest.mark.parametrize("operation", ["GetDeviceInformation", "GetOptions"])
def test_empty_reply_after_identification_is_transient(connect_driver, operation):
    camera = RecorderStub()
    driver = connect_driver(camera)
    camera.contents[operation] = ""
    with pytest.raises(DeviceBusyError):
        driver.identify_device()


def test_unauthorized_writes_report_missing_rights(connect_driver):
    """The cause stays the same when the login limiter starts to defer the requests."""
    camera = RecorderStub()
    camera.faults["SetImagingSettings"] = [("Sender", "NotAuthorized")] * 6
    driver = connect_driver(camera)
    for _ in range(6):
        with pytest.raises(LoginRefusedError, match="operator rights"):
            driver.write_settings({"gain": 60})
    assert camera.request_counts["SetImagingSettings"] < 5


def test_identification_names_manual_exposure_mode(connect_driver):
    device = connect_driver(RecorderStub(Exposure={"Mode": "MANUAL"})).device
    assert "MANUAL" in device.untunable_reasons["gain"]


def test_restore_preserves_manual_exposure(connect_driver):
    camera = RecorderStub()
    driver = connect_driver(camera)
    camera.elements["Exposure"] = MANUAL_EXPOSURE
    with pytest.raises(RestrictionsChangedError):
        driver.read_settings()
    driver.identify_device()
    driver.write_settings({"gain": 80})
    assert camera.elements["Exposure"] == MANUAL_EXPOSURE | {"MaxGain": "80"}


def test_gain_offers_only_values_above_minimum(connect_driver):
    assert connect_driver(RecorderStub()).device.controls["gain"].values == range(6, 101)


def create_shutter_camera(minimum, maximum, limit):
    """Returns a `RecorderStub` whose `MaxExposureTime` is the text `limit`, in the range `minimum` to `maximum`."""
    camera = RecorderStub(Exposure={"Mode": "AUTO", "MaxExposureTime": limit, "MaxGain": "80"})
    time_range = format_elements({"MaxExposureTime": {"Min": minimum, "Max": maximum}})
    camera.contents["GetOptions"] = OPTIONS.replace("<Exposure>", f"<Exposure>{time_range}")
    return camera


@pytest.mark.parametrize(("minimum", "maximum"), [("10", "1000000"), ("33", "16666")])
def test_shutter_range_in_microseconds_is_tunable(connect_driver, minimum, maximum):
    assert connect_driver(create_shutter_camera(minimum, maximum, maximum)).device.untunable_reasons == {}


@pytest.mark.parametrize(("minimum", "maximum"), [("0.01", "1000"), ("1", "10000"), ("10000", "33333333")])
def test_shutter_range_in_other_unit_is_untunable(connect_driver, minimum, maximum):
    reasons = connect_driver(create_shutter_camera(minimum, maximum, maximum)).device.untunable_reasons
    assert reasons.keys() == {"shutter"}
    assert f"({minimum} to {maximum})" in reasons["shutter"]


def test_shutter_in_other_unit_is_restorable(connect_driver):
    """An earlier release may have tuned it."""
    camera = create_shutter_camera("1", "10000", "5000")
    baseline_shutter = connect_driver(camera).read_settings()["shutter"]
    camera.elements["Exposure"]["MaxExposureTime"] = "1000"
    connect_driver(camera).write_settings({"shutter": baseline_shutter})
    assert camera.elements["Exposure"]["MaxExposureTime"] == "5000"


def create_stream_camera(snapshot_url):
    """Returns a `RecorderStub` that reports `snapshot_url` and a stream."""
    camera = RecorderStub()
    camera.contents["GetSnapshotUri"] = f"<MediaUri><Uri>{snapshot_url}</Uri></MediaUri>"
    camera.contents["GetStreamUri"] = "<MediaUri><Uri>rtsp://127.0.0.1/main</Uri></MediaUri>"
    return camera


@pytest.fixture
def stream(monkeypatch):
    """Replaces the RTSP stream with a mock, which avoids the wait for a key frame, and returns it."""
    stream = Mock()
    monkeypatch.setattr(rtsp, "create_rtsp_stream", lambda *_: stream)
    return stream


def test_capture_error_reports_both_frame_sources(connect_driver, serve_view, stream):
    stream.capture_frame.side_effect = CameraError("No key frame.")
    driver = connect_driver(create_stream_camera(serve_view(lambda: ("", 404))))
    with pytest.raises(CameraError, match=r"No key frame\..*has no snapshot address"):
        driver.capture_frame()


def test_capture_selects_stream_after_repeated_snapshot_failures(connect_driver, serve_view, stream, street_image):
    responses = [encode_jpeg(street_image)]
    driver = connect_driver(create_stream_camera(serve_view(lambda: responses.pop() if responses else ("", 404))))
    driver.capture_frame()
    for _ in range(MAX_READER_FAILURE_COUNT):
        with pytest.raises(CameraError):
            driver.capture_frame()
    assert driver.capture_frame() is stream.capture_frame.return_value
