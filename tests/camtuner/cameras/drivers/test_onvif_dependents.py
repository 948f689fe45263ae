"""ONVIF fields that are not controls: a write preserves them, or a restore rewrites them."""

from xml.etree import ElementTree

import flask
import pytest

OPTIONS = """<ImagingOptions><Brightness><Min>0</Min><Max>100</Max></Brightness>
<Exposure><MaxGain><Min>0</Min><Max>100</Max></MaxGain></Exposure>
<WideDynamicRange><Mode>OFF</Mode><Mode>ON</Mode></WideDynamicRange></ImagingOptions>"""
PROFILES = """<Profiles token="p"><VideoSourceConfiguration><SourceToken>v</SourceToken></VideoSourceConfiguration>
</Profiles>"""
SERVICES = "".join(
    f"<Service><Namespace>http://www.onvif.org/{name}/wsdl</Namespace><XAddr>/{name}</XAddr></Service>"
    for name in ("ver10/media", "ver20/imaging")
)
FAULT = "<Envelope><Body><Fault/></Body></Envelope>"
DISABLED = {"Mode": "OFF"}


class OnvifStub:
    """Replaces each written element entirely, and disables BLC when WDR is enabled."""

    protocol = "onvif"

    def __init__(self, **elements):
        """Creates an ONVIF stub whose `elements` override the default imaging settings (BLC and WDR off)."""
        self.elements = {
            "BacklightCompensation": DISABLED,
            "Exposure": {"Mode": "AUTO", "MinGain": "5", "MaxGain": "80"},
            "WideDynamicRange": DISABLED,
            "WhiteBalance": {"Mode": "AUTO", "CrGain": "10"},
        } | elements
        self.is_strict = False
        """If true, the stub rejects any write of `MinGain`, and a write of BLC while WDR is enabled."""

    def handle_request(self):
        """Returns the SOAP response to the current request. A `SetImagingSettings` is applied, or gets a fault."""
        operation = ElementTree.fromstring(flask.request.get_data()).find("{*}Body")[0]
        name = get_local_name(operation)
        if name == "SetImagingSettings" and not self.store_settings(operation.find("{*}ImagingSettings")):
            return FAULT
        responses = {
            "GetServices": SERVICES,
            "GetProfiles": PROFILES,
            "GetOptions": OPTIONS,
            "GetImagingSettings": self.format_settings(),
        }
        content = responses.get(name, "")
        return f"<Envelope><Body><{name}Response>{content}</{name}Response></Body></Envelope>"

    def format_settings(self):
        """Returns the stub's current settings as an `ImagingSettings` XML string."""
        return format_elements({"ImagingSettings": {"Brightness": "50"} | self.elements})

    def store_settings(self, settings):
        """Applies the `ImagingSettings` element `settings`. Returns False if the stub rejects it."""
        elements = {get_local_name(parent): {get_local_name(leaf): leaf.text for leaf in parent} for parent in settings}
        has_conflict = "BacklightCompensation" in elements and self.elements["WideDynamicRange"] != DISABLED
        if self.is_strict and (has_conflict or "MinGain" in elements.get("Exposure", {})):
            return False
        self.elements |= elements
        disabled_name = "WideDynamicRange"
        if self.elements["WideDynamicRange"]["Mode"] == "ON":
            disabled_name = "BacklightCompensation"
        self.elements[disabled_name] = DISABLED
        return True


def get_local_name(element):
    """Returns the tag of the XML `element` without its namespace."""
    return element.tag.rpartition("}")[2]


def format_elements(content):
    """Returns the XML for `content`, which is text or a nested mapping from tags to their content."""
    if isinstance(content, str):
        return content
    return "".join(f"<{name}>{format_elements(child)}</{name}>" for name, child in content.items())


@pytest.mark.parametrize("is_strict", [False, True])
@pytest.mark.parametrize(
    ("elements", "expected_value", "tuned_value"),
    [
        ({"BacklightCompensation": {"Mode": "ON", "Level": "30"}}, "off (BLC 30)", "on"),
        ({"WideDynamicRange": {"Mode": "ON", "Level": "0.7"}}, "on (level 0.7)", "off"),
    ],
)
def test_new_process_restores_dependent_fields(connect_driver, is_strict, elements, expected_value, tuned_value):
    """A second driver restores the BLC or WDR level that the camera dropped when WDR was switched, using only the value
    that was read earlier.
    """
    camera = OnvifStub(**elements)
    camera.is_strict = is_strict
    original_elements = dict(camera.elements)
    driver = connect_driver(camera)
    assert driver.read_settings()["wdr"] == expected_value
    driver.write_settings({"wdr": tuned_value})
    assert driver.read_settings()["wdr"] == tuned_value
    connect_driver(camera).write_settings({"wdr": expected_value})
    assert camera.elements == original_elements


def test_write_preserves_sibling_fields(connect_driver):
    camera = OnvifStub()
    driver = connect_driver(camera)
    driver.read_settings()
    driver.write_settings({"gain": 60})
    assert camera.elements["Exposure"]["MinGain"] == "5"


def test_write_omits_rejected_sibling_fields(connect_driver):
    """A gain write succeeds on a camera that rejects any request that includes `MinGain`."""
    camera = OnvifStub()
    camera.is_strict = True
    driver = connect_driver(camera)
    driver.read_settings()
    driver.write_settings({"gain": 60})
    assert driver.read_settings()["gain"] == 60


def test_signature_ignores_automatic_white_balance_gain(connect_driver):
    """A switch to manual white balance does change the signature."""
    camera = OnvifStub()
    driver = connect_driver(camera)
    driver.read_settings()
    signature = driver.get_signature()
    camera.elements["WhiteBalance"] = {"Mode": "AUTO", "CrGain": "20"}
    driver.read_settings()
    assert driver.get_signature() == signature
    camera.elements["WhiteBalance"] = {"Mode": "MANUAL", "CrGain": "20"}
    driver.read_settings()
    assert driver.get_signature() != signature
