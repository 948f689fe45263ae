"""The VAPIX and ONVIF drivers read and write the exposure controls in human-readable units."""

from xml.etree import ElementTree

import pytest

from camtuner.cameras.base import SettingRefusedError
from camtuner.cameras.connect import open_camera
from camtuner.cameras.drivers.onvif_imaging import parse_control_texts
from camtuner.cameras.drivers.vapix_parameters import create_parameter
from camtuner.cameras.drivers.vapix_replies import parse_mains_hz
from camtuner.config.secrets import Passwords
from camtuner.core.controls.device import Device, get_exposure_values
from camtuner.core.http_server import serve_wsgi
from tests.support import create_camera_config
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.server import apps
from virtual_camera.server.onvif import OnvifDevice

FACTORY_SETTINGS = {"shutter": "1/6 s", "gain": 100, "wdr": "off", "defog": "off"}


@pytest.fixture
def virtual_camera(small_footage):
    """Returns a `VirtualCamera` with a simulated sensor, which gives it exposure controls."""
    return VirtualCamera(small_footage, sensor=Sensor())


@pytest.fixture(params=["vapix", "onvif"])
def driver(request, virtual_camera):
    """Yields the driver of each protocol, connected to `virtual_camera` but not yet identified."""
    protocol = request.param
    if protocol == "vapix":
        app = apps.create_vapix_app(virtual_camera)
    else:
        app = apps.create_onvif_app(OnvifDevice(virtual_camera))
    with serve_wsgi(app) as port:
        config = create_camera_config(url=f"http://127.0.0.1:{port}", protocol=protocol)
        with open_camera(config, Passwords(None, None)) as camera:
            yield camera


def test_write_round_trips_each_control_without_side_effects(virtual_camera, driver):
    device = driver.identify_device()
    baseline_settings = driver.read_settings()
    assert FACTORY_SETTINGS.items() <= baseline_settings.items()
    for name in get_exposure_values(baseline_settings):
        control = device.controls[name]
        for value in (control.values[0], control.values[-1], baseline_settings[name]):
            driver.write_settings({name: value})
            assert driver.read_settings() == baseline_settings | {name: value}
    driver.write_settings({"shutter": "1/30 s", "gain": 70, "wdr": "on", "defog": "on", "contrast": 60})
    assert virtual_camera.exposure == Exposure(0.033333, 70, wdr=True, defog=True)


def test_rejected_value_raises_setting_refused_error(driver):
    driver.identify_device()
    with pytest.raises(SettingRefusedError):
        driver.write_settings({"shutter": "9 s"})


def test_vapix_shutter_in_frames_decodes_to_seconds_and_round_trips():
    type_element = ElementTree.fromstring('<type><int min="-60" max="2000000"/></type>')
    _, shutter, decode_value, encode_value = create_parameter("shutter", "any", type_element, 30)
    assert decode_value("-5") == "1/6 s (5 frames)"
    assert decode_value("20500") == "0.0205 s"
    for raw_value in ("-5", "-1", "20500", "166667"):
        assert encode_value(shutter.normalize_value(decode_value(raw_value))) == raw_value
    device = Device("Camera", "", "", {"shutter": shutter})
    assert not device.is_shutter_shorter("1/10 s", decode_value("-5"))
    assert device.is_shutter_shorter("1/20 s", decode_value("-5"))


def test_vapix_shutter_uses_enum_labels_of_old_firmware():
    labels = {"-2": "1/30 s", "-6": "2/15 s", "-8": "1/8 s"}
    entries_xml = "".join(f'<entry value="{value}" niceValue="{label}"/>' for value, label in labels.items())
    type_element = ElementTree.fromstring(f"<t><enum>{entries_xml}</enum></t>")
    _, shutter, decode_value, encode_value = create_parameter("shutter", "any", type_element, 30)
    assert [encode_value(value) for value in shutter.values] == ["-2", "-8", "-6"]
    assert decode_value("-2") == "1/30 s"


def test_anti_flicker_mode_overrides_capture_frequency():
    assert parse_mains_hz({"I.Sensor.Exposure": "flickerfree50", "I.CaptureFrequency": "60Hz"}, "I") == 50
    assert parse_mains_hz({"I.Sensor.Exposure": "auto", "I.CaptureFrequency": "60Hz"}, "I") == 60


@pytest.mark.parametrize(("mode", "expected_names"), [("AUTO", {"shutter"}), ("MANUAL", {"shutter"}), ("", set())])
def test_onvif_exposure_limits_are_read_in_any_reported_mode(mode, expected_names):
    exposure_xml = f"<Exposure><Mode>{mode}</Mode><MaxExposureTime>40000</MaxExposureTime></Exposure>"
    control_texts = parse_control_texts(f"<a><ImagingSettings>{exposure_xml}</ImagingSettings></a>")
    assert control_texts.keys() == expected_names
