"""Defines the virtual camera's model, firmware and serial number, and the two VAPIX JSON endpoints that identify it."""

import socket
import zlib

import flask

MODEL_NAME = "camtuner virtual camera"
FIRMWARE_VERSION = "11.11.0"
BUILD_DATE = "Jan 01 2026 00:00"
BRAND_PROPERTIES = {
    "Brand": "camtuner",
    "ProdFullName": MODEL_NAME,
    "ProdNbr": "VC1",
    "ProdShortName": "camtuner VC1",
    "ProdType": "Network Camera",
    "ProdVariant": "",
    "WebURL": "",
}
DEVICE_PROPERTIES = {
    **BRAND_PROPERTIES,
    "Architecture": "virtual",
    "BuildDate": BUILD_DATE,
    "HardwareID": "0",
    "Soc": "virtual",
    "SocSerialNumber": "0",
    "Version": FIRMWARE_VERSION,
}
API_VERSION = "1.1"
API_NAMES_BY_ID = {
    "api-discovery": "API Discovery Service",
    "basic-device-info": "Basic Device Information",
    "param-cgi": "Parameters",
}
INVALID_JSON_CODE = 4000
UNKNOWN_METHOD_CODE = 2004

identity_blueprint = flask.Blueprint("identity", __name__)


def get_serial_number() -> str:
    """Returns a serial number that is derived from the host name and the server port of the current request.

    Two virtual cameras therefore have different serial numbers, and each keeps its number after a restart.
    """
    address = f"{socket.gethostname()}:{flask.request.environ['SERVER_PORT']}"
    return f"02CA{zlib.crc32(address.encode()):08X}"


@identity_blueprint.post("/axis-cgi/apidiscovery.cgi")
def serve_api_list() -> dict[str, object]:
    """Returns the list of the VAPIX APIs that the virtual camera supports."""
    apis = [
        {"id": api_id, "name": name, "version": API_VERSION, "status": "released"}
        for api_id, name in API_NAMES_BY_ID.items()
    ]
    return _create_json_reply({"getApiList": {"apiList": apis}})


@identity_blueprint.post("/axis-cgi/basicdeviceinfo.cgi")
def serve_device_information() -> dict[str, object]:
    """Returns the JSON reply of VAPIX `basicdeviceinfo.cgi`: the brand, model, firmware version and serial number."""
    properties = {"propertyList": DEVICE_PROPERTIES | {"SerialNumber": get_serial_number()}}
    return _create_json_reply({"getAllProperties": properties, "getAllUnrestrictedProperties": properties})


def _create_json_reply(data_by_method: dict[str, object]) -> dict[str, object]:
    """Returns the VAPIX reply with the entry of `data_by_method` for the `method` that the current request names.

    Invalid JSON or an unknown method gives an error object, which is also sent with HTTP 200.
    """
    request_body = flask.request.get_json(force=True, silent=True)
    if not isinstance(request_body, dict):
        return {"apiVersion": API_VERSION, "error": {"code": INVALID_JSON_CODE, "message": "Invalid JSON"}}
    method = str(request_body.get("method"))
    all_data_by_method = data_by_method | {"getSupportedVersions": {"apiVersions": [API_VERSION]}}
    reply: dict[str, object] = {"apiVersion": API_VERSION, "context": request_body.get("context", ""), "method": method}
    if data := all_data_by_method.get(method):
        reply["data"] = data
    else:
        reply["error"] = {"code": UNKNOWN_METHOD_CODE, "message": "Method not supported"}
    return reply
