"""Parses and formats the SOAP 1.2 messages that ONVIF uses."""

from collections.abc import Callable
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import flask

NAMESPACES = {
    "s": "http://www.w3.org/2003/05/soap-envelope",
    "tds": "http://www.onvif.org/ver10/device/wsdl",
    "trt": "http://www.onvif.org/ver10/media/wsdl",
    "timg": "http://www.onvif.org/ver20/imaging/wsdl",
    "tptz": "http://www.onvif.org/ver20/ptz/wsdl",
    "tt": "http://www.onvif.org/ver10/schema",
    "ter": "http://www.onvif.org/ver10/error",
}
PREFIX_BY_NAMESPACE = {namespace: prefix for prefix, namespace in NAMESPACES.items()}

OperationHandler = Callable[[ElementTree.Element], str]
"""Takes the request element of an operation, and returns the XML content of its response element."""


class SoapFault(Exception):
    """A SOAP fault to send to the client. Its two arguments are the ONVIF subcode and the reason text."""


def parse_request(data: bytes) -> tuple[str, ElementTree.Element, ElementTree.Element | None]:
    """Returns a SOAP request's operation name, its operation element, and its username token or None.

    The name has its prefix from `NAMESPACES`, as in "tds:GetServices". Raises `SoapFault` if `data` is malformed.
    """
    try:
        root = ElementTree.fromstring(data)
        (request,) = root.findall("s:Body/*", NAMESPACES)
    except (ElementTree.ParseError, ValueError, LookupError):
        raise SoapFault("WellFormed", "This is not a SOAP 1.2 request") from None
    namespace, _, local_name = request.tag[1:].partition("}")
    operation_name = f"{PREFIX_BY_NAMESPACE.get(namespace)}:{local_name}"
    username_token = root.find("s:Header//{*}UsernameToken", NAMESPACES)
    return operation_name, request, username_token


def format_element(name: str, content: object = "", **attributes: object) -> str:
    """Returns the XML element `name`. The attribute values are escaped, and `content` is inserted unescaped."""
    attribute_text = "".join(f" {key}={quoteattr(str(value))}" for key, value in attributes.items())
    return f"<{name}{attribute_text}>{content}</{name}>"


def format_elements(prefix: str, **contents: object) -> str:
    """Returns the XML `<prefix:keyword>value</prefix:keyword>` for each keyword argument, concatenated in order."""
    return "".join(format_element(f"{prefix}:{name}", content) for name, content in contents.items())


def create_soap_response(body: str, status: int = 200) -> flask.Response:
    """Returns an HTTP response with the XML `body` in a SOAP envelope that declares all of `NAMESPACES`."""
    declarations = {f"xmlns:{prefix}": namespace for prefix, namespace in NAMESPACES.items()}
    envelope = format_element("s:Envelope", format_element("s:Body", body), **declarations)
    return flask.Response(envelope, status, mimetype="application/soap+xml")


def create_fault_response(fault: SoapFault) -> flask.Response:
    """Returns the HTTP 400 response that reports `fault` as an error of the sender."""
    subcode, reason = fault.args
    code_xml = format_elements("s", Value="s:Sender", Subcode=format_elements("s", Value=f"ter:{subcode}"))
    reason_xml = format_element("s:Text", reason, **{"xml:lang": "en"})
    fault_xml = format_element("s:Fault", format_elements("s", Code=code_xml, Reason=reason_xml))
    return create_soap_response(fault_xml, 400)
