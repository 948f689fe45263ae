"""The VAPIX driver's signature of the sensor parameters that camtuner never writes."""

import flask

SENSOR_PREFIX = "ImageSource.I0.Sensor."
DEFINITIONS = """<parameterDefinitions><group name="ImageSource"><group name="I0"><group name="Sensor">
<parameter name="Brightness"><type><int min="0" max="100"/></type></parameter>
</group></group></group></parameterDefinitions>"""


class VapixStub:
    """Serves sensor parameters through `param.cgi`, and records the `group` of each list request."""

    protocol = "vapix"

    def __init__(self, **parameters):
        """Creates a VAPIX stub with the sensor `parameters`, and a brightness of 50 by default."""
        self.parameters = {"Brightness": "50"} | parameters
        self.requested_groups = []

    def handle_request(self):
        """Returns the parameter definitions, or records the requested `group` and returns all parameters as text."""
        if flask.request.args["action"] == "listdefinitions":
            return DEFINITIONS
        self.requested_groups.append(flask.request.args["group"])
        return "\n".join(f"{SENSOR_PREFIX}{name}={text}" for name, text in self.parameters.items())


def test_signature_uses_existing_parameters_in_same_request(connect_driver):
    """One request reads the controls and the white balance, and the signature changes with white balance but not
    brightness.
    """
    camera = VapixStub(WhiteBalance="auto")
    driver = connect_driver(camera)
    camera.requested_groups.clear()
    driver.read_settings()
    signature = driver.get_signature()
    assert camera.requested_groups == [
        f"{SENSOR_PREFIX}Brightness,{SENSOR_PREFIX}WhiteBalance,Properties.System.SerialNumber"
    ]
    camera.parameters["Brightness"] = "60"
    driver.read_settings()
    assert driver.get_signature() == signature
    camera.parameters["WhiteBalance"] = "fixed_indoor"
    driver.read_settings()
    assert driver.get_signature() != signature


def test_signature_is_empty_without_signature_parameters(connect_driver):
    driver = connect_driver(VapixStub())
    driver.read_settings()
    assert driver.get_signature() == ""
