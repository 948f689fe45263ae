"""The Hikvision driver against a camera that omits the parameters of disabled features."""

from xml.etree import ElementTree

import flask
import pytest

from camtuner.cameras.base import CameraError, NotFoundError, RequestRefusedError, StaleReadingError

SWITCH_TAGS = {"WDR": "mode", "BLC": "enabled", "HLC": "enabled", "Dehaze": "DehazeMode"}
CAPABILITIES = """<ImageChannel><WDR><mode opt="close,open,auto"/><WDRLevel min="0" max="100"/></WDR>
<BLC><enabled opt="true,false"/><BLCMode opt="CLOSE,UP,CENTER,Region"/></BLC>
<HLC><enabled opt="true,false"/><HLCLevel min="0" max="100"/></HLC>
<Dehaze><DehazeMode opt="close,open,auto"/><DehazeLevel min="0" max="100"/></Dehaze>
<Gain><GainLevel min="0" max="100"/></Gain><Color><brightnessLevel min="0" max="100"/></Color></ImageChannel>"""
DEFAULT_SECTIONS = {
    "id": "1",
    "WDR": "<mode>close</mode>",
    "BLC": "<enabled>false</enabled>",
    "HLC": "<enabled>false</enabled>",
    "Dehaze": "<DehazeMode>close</DehazeMode>",
    "Gain": "<GainLevel>50</GainLevel>",
    "Color": "<brightnessLevel>50</brightnessLevel>",
    "WhiteBalance": "<WhiteBalanceStyle>auto1</WhiteBalanceStyle><WhiteBalanceRed>50</WhiteBalanceRed>",
}
CENTER_BLC = "<enabled>true</enabled><BLCMode>CENTER</BLCMode>"
BLC_REGION = "<BLCRegionList><Point><x>1</x></Point><Point><x>9</x></Point></BLCRegionList>"
MANUAL_WHITE_BALANCE = "<WhiteBalanceStyle>manual</WhiteBalanceStyle><WhiteBalanceRed>50</WhiteBalanceRed>"


class HikvisionStub:
    """Serves ISAPI from `sections`, which maps each child tag of `ImageChannel` to its inner XML."""

    protocol = "hikvision"

    def __init__(self, accepts_whole_document=True, **sections):
        """Creates a stub whose `sections` override `DEFAULT_SECTIONS`. Without `accepts_whole_document`, it accepts a
        PUT only for a single section.
        """
        self.sections = DEFAULT_SECTIONS | sections
        self.accepts_whole_document = accepts_whole_document
        self.missing_mode_response = None
        """If set, it is the response to a PUT that enables BLC without `BLCMode`, and the PUT is not applied."""
        self.sections_after_put = {}
        """The sections that another client writes immediately after each PUT."""
        self.put_count = 0

    def handle_request(self):
        """Returns the ISAPI XML response to the current Flask request. A PUT updates `sections`."""
        path = flask.request.path
        if path.endswith("deviceInfo"):
            return "<DeviceInfo><serialNumber>H71</serialNumber></DeviceInfo>"
        if path.endswith("capabilities"):
            return CAPABILITIES
        if path.endswith("channels"):
            return "<ImageChannellist><ImageChannel><id>1</id></ImageChannel></ImageChannellist>"
        section = path.rpartition("/")[2]
        if flask.request.method == "PUT":
            return self.store_document(ElementTree.fromstring(flask.request.get_data()))
        elements = {name: f"<{name}>{content}</{name}>" for name, content in self.sections.items()}
        return elements.get(section, f"<ImageChannel>{''.join(elements.values())}</ImageChannel>")

    def store_document(self, root):
        """Applies the XML body of a PUT, without the parameters of disabled features, and returns the response."""
        is_whole_document = root.tag == "ImageChannel"
        if is_whole_document and not self.accepts_whole_document:
            return format_status(4, "notSupport")
        sections = {}
        for element in root if is_whole_document else [root]:
            children = list(element)
            if element.tag in SWITCH_TAGS and element.findtext(SWITCH_TAGS[element.tag]) in ("close", "false"):
                children = children[:1]
            children_xml = "".join(ElementTree.tostring(child, "unicode") for child in children)
            sections[element.tag] = element.text or children_xml
        if self.missing_mode_response and sections.get("BLC") == "<enabled>true</enabled>":
            return self.missing_mode_response
        self.put_count += 1
        self.sections |= sections | self.sections_after_put
        return format_status(1, "ok")


def format_status(code, subcode):
    """Returns an ISAPI `ResponseStatus` document. The `code` 1 means success."""
    return f"<ResponseStatus><statusCode>{code}</statusCode><subStatusCode>{subcode}</subStatusCode></ResponseStatus>"


@pytest.mark.parametrize("accepts_whole_document", [True, False])
@pytest.mark.parametrize(
    ("sections", "name", "expected_value", "tuned_value"),
    [
        ({"BLC": CENTER_BLC}, "wdr", "off (BLC CENTER)", "on"),
        ({"BLC": CENTER_BLC + BLC_REGION}, "wdr", f"off (BLC CENTER BLCRegionList={BLC_REGION[15:-16]})", "on"),
        ({"HLC": "<enabled>true</enabled><HLCLevel>0</HLCLevel>"}, "wdr", "off (HLC 0)", "on"),
        ({"WDR": "<mode>open</mode><WDRLevel>70</WDRLevel>"}, "wdr", "on (level 70)", "off"),
        ({"Dehaze": "<DehazeMode>open</DehazeMode><DehazeLevel>80</DehazeLevel>"}, "defog", "on (level 80)", "off"),
    ],
)
def test_new_process_restores_removed_fields(
    connect_driver, accepts_whole_document, sections, name, expected_value, tuned_value
):
    """A second driver restores the XML fields that the camera dropped when WDR or defog was switched, using only the
    value that was read earlier. The switch does not change the signature.
    """
    camera = HikvisionStub(accepts_whole_document, **sections)
    driver = connect_driver(camera)
    assert driver.read_settings()[name] == expected_value
    signature = driver.get_signature()
    driver.write_settings({name: tuned_value})
    assert driver.read_settings()[name] == tuned_value
    assert driver.get_signature() == signature
    connect_driver(camera).write_settings({name: expected_value})
    assert camera.sections == DEFAULT_SECTIONS | sections


@pytest.mark.parametrize(
    ("response", "expected_value"),
    [
        (None, "off (BLC)"),
        (format_status(6, "badXmlContent"), "off (BLC CENTER)"),
        (format_status(1, "ok"), "off (BLC CENTER)"),
    ],
)
def test_value_without_blc_mode_sends_default_only_if_required(connect_driver, response, expected_value):
    camera = HikvisionStub(WDR="<mode>open</mode>")
    camera.missing_mode_response = response
    driver = connect_driver(camera)
    driver.write_settings({"wdr": "off (BLC)"})
    assert driver.read_settings()["wdr"] == expected_value


def test_signature_includes_white_balance_gain_only_in_manual_mode(connect_driver):
    camera = HikvisionStub()
    driver = connect_driver(camera)

    def read_signature(white_balance):
        """Sets the stub's white balance section to the given XML, and returns the driver's signature after a read."""
        camera.sections["WhiteBalance"] = white_balance
        driver.read_settings()
        return driver.get_signature()

    automatic_signature = read_signature(DEFAULT_SECTIONS["WhiteBalance"])
    manual_signature = read_signature(MANUAL_WHITE_BALANCE)
    assert manual_signature != automatic_signature
    assert read_signature(DEFAULT_SECTIONS["WhiteBalance"].replace("50", "60")) == automatic_signature
    assert read_signature(MANUAL_WHITE_BALANCE.replace("50", "60")) != manual_signature


@pytest.mark.parametrize("has_read", [True, False])
@pytest.mark.parametrize("change", [{"Gain": "<GainLevel>9</GainLevel>"}, {"WhiteBalance": MANUAL_WHITE_BALANCE}])
def test_stale_reading_prevents_write(connect_driver, has_read, change):
    """After another client's change, a write raises `StaleReadingError` and sends nothing, until the settings are read
    again.
    """
    camera = HikvisionStub()
    driver = connect_driver(camera)
    if has_read:
        driver.read_settings()
    camera.sections |= change
    with pytest.raises(StaleReadingError):
        driver.write_settings({"brightness": 60})
    assert camera.put_count == 0
    driver.read_settings()
    driver.write_settings({"brightness": 60})
    assert camera.put_count == 1


def test_own_write_updates_expected_settings(connect_driver):
    """Consecutive writes need no read between them, but a write after an external reset raises `StaleReadingError`."""
    camera = HikvisionStub()
    driver = connect_driver(camera)
    driver.write_settings({"brightness": 60})
    driver.write_settings({"gain": 60})
    camera.sections = dict(DEFAULT_SECTIONS)
    with pytest.raises(StaleReadingError):
        driver.write_settings({"gain": 70})


@pytest.mark.parametrize("accepts_whole_document", [True, False])
def test_change_between_requests_stops_write(connect_driver, accepts_whole_document):
    """If another client changes a setting after the first PUT, the write sends no more and raises a partial-write
    `CameraError`.
    """
    camera = HikvisionStub(accepts_whole_document, BLC=CENTER_BLC)
    camera.sections_after_put = {"Gain": "<GainLevel>9</GainLevel>"}
    with pytest.raises(CameraError, match="only part") as error:
        connect_driver(camera).write_settings({"wdr": "on"})
    assert not isinstance(error.value, RequestRefusedError)
    assert camera.put_count == 1


@pytest.mark.parametrize("response_id", ["1", ""])
def test_response_for_nonexistent_channel_is_rejected(connect_driver, response_id):
    with pytest.raises(NotFoundError, match="no channel 2"):
        connect_driver(HikvisionStub(id=response_id), channel=2)


def test_unlisted_channel_with_own_id_is_accepted(connect_driver):
    assert connect_driver(HikvisionStub(id="33"), channel=33).device.serial == "H71 channel 33"
