"""The elements that the Hikvision driver tunes in each exposure mode."""

import flask
import pytest

from camtuner.cameras.base import RequestRefusedError
from tests.camtuner.cameras.drivers.test_hikvision import HikvisionStub

CAPABILITIES = """<ImageChannel><Exposure><ExposureType opt="auto,IrisFirst,manual"/></Exposure>
<Shutter><ShutterLevel opt="1/6,1/25,1/50,1/500,1/1000"/></Shutter><Gain><GainLevel min="0" max="100"/></Gain>
<Color><brightnessLevel min="0" max="100"/></Color></ImageChannel>"""
LEVEL_SECTIONS = {"Shutter": "<ShutterLevel>1/25</ShutterLevel>", "Gain": "<GainLevel>0</GainLevel>"}
LIMIT_SECTIONS = {
    "Shutter": LEVEL_SECTIONS["Shutter"]
    + "<maxShutterLevelLimit>1/6</maxShutterLevelLimit><minShutterLevelLimit>1/500</minShutterLevelLimit>",
    "Gain": LEVEL_SECTIONS["Gain"] + "<GainLimit>94</GainLimit>",
}


class ExposureModeStub(HikvisionStub):
    """A Hikvision that offers several exposure modes."""

    def __init__(self, mode, sections):
        super().__init__(**sections)
        self.capabilities = CAPABILITIES
        self.select_mode(mode)

    def select_mode(self, mode):
        """Sets `ExposureType` to `mode`, as a user would."""
        self.sections["Exposure"] = f"<ExposureType>{mode}</ExposureType>"

    def handle_request(self):
        """Returns the response to the current request, with `capabilities` as the capabilities document."""
        return self.capabilities if flask.request.path.endswith("capabilities") else super().handle_request()


def test_auto_mode_tunes_only_limits(connect_driver):
    camera = ExposureModeStub("auto", LIMIT_SECTIONS)
    driver = connect_driver(camera)
    assert driver.device.untunable_reasons == {}
    assert not driver.device.controls["gain"].may_be_fixed
    assert driver.device.controls["shutter"].values == ("1/50 s", "1/25 s", "1/6 s")
    assert driver.read_settings()["gain"] == 94
    driver.write_settings({"shutter": "1/50 s", "gain": 70})
    assert camera.sections["Shutter"] == LIMIT_SECTIONS["Shutter"].replace("1/6", "1/50")
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"].replace("94", "70")


@pytest.mark.parametrize(("mode", "expected_title"), [("manual", "Manual"), ("IrisFirst", "Iris Priority")])
def test_limit_is_restorable_after_mode_change(connect_driver, mode, expected_title):
    camera = ExposureModeStub("auto", LIMIT_SECTIONS)
    connect_driver(camera).write_settings({"gain": 70})
    camera.select_mode(mode)
    driver = connect_driver(camera)
    assert expected_title in driver.device.untunable_reasons["gain"]
    driver.write_settings({"gain": 94})
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"]


@pytest.mark.parametrize("mode", ["auto", "manual", "pIris-General"])
def test_model_without_limits_tunes_possibly_fixed_levels(connect_driver, mode):
    camera = ExposureModeStub(mode, LEVEL_SECTIONS)
    driver = connect_driver(camera)
    assert driver.device.untunable_reasons == {}
    assert driver.device.controls["shutter"].may_be_fixed
    assert driver.device.controls["gain"].may_be_fixed
    driver.write_settings({"gain": 70})
    assert camera.sections["Gain"] == "<GainLevel>70</GainLevel>"


@pytest.mark.parametrize("is_added", [True, False])
def test_changed_element_set_requires_identification(connect_driver, is_added):
    camera = HikvisionStub()
    gain_sections = [camera.sections["Gain"], ""]
    camera.sections["Gain"] = gain_sections[is_added]
    driver = connect_driver(camera)
    camera.sections["Gain"] = gain_sections[not is_added]
    with pytest.raises(RequestRefusedError, match="which controls"):
        driver.read_settings()
    driver.identify_device()
    assert ("gain" in driver.read_settings()) == is_added


def test_changed_shortest_limit_requires_identification(connect_driver):
    camera = ExposureModeStub("auto", LIMIT_SECTIONS)
    driver = connect_driver(camera)
    camera.sections["Shutter"] = LIMIT_SECTIONS["Shutter"].replace("1/500", "1/25")
    with pytest.raises(RequestRefusedError, match="read again"):
        driver.read_settings()
    assert driver.identify_device().controls["shutter"].values == ("1/6 s",)
