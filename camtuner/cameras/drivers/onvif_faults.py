"""Classifies SOAP faults, by the codes in ONVIF's Core and Imaging specifications."""

import re
from typing import Any

from camtuner.cameras.base import CameraError, DeviceBusyError, RequestRefusedError

LOGIN_FAULT_PATTERN = re.compile(
    r"not ?authori[sz]ed|unauthori[sz]ed|authenticat|security ?token|InvalidSecurity", re.I
)
UNSUPPORTED_PATTERN = re.compile(r"not (implemented|supported)", re.I)
"""Matches the reason of a device that gives no subcode for an operation that it lacks."""
REJECTION_CODES = {"InvalidArgVal", "InvalidArgs", "SettingsInvalid", "ActionNotSupported", "NoImagingForSource"}
DEVICE_FAILURE_CODES = {"Receiver", "Action", "OutofMemory", "CriticalError"}


class OnvifFaultError(CameraError):
    """The camera returned a SOAP fault, or lacks the requested ONVIF service or address."""


class OnvifRejectionError(OnvifFaultError, RequestRefusedError):
    """The camera does not support the request or its arguments, and has not executed it."""


class OnvifBusyError(OnvifFaultError, DeviceBusyError):
    """The camera failed to process a request that may be valid."""


def is_login_fault(fault: Any) -> bool:
    """Returns whether the text of the SOAP `fault` element indicates an authentication failure."""
    return LOGIN_FAULT_PATTERN.search(" ".join(fault.itertext())) is not None


def create_fault_error(fault: Any, operation: str) -> OnvifFaultError:
    """Returns the error for the SOAP `fault` element that answered `operation`.

    Only a fault code is quoted, because the fault's text may echo the request with its credentials.
    """
    code_lines = "\n".join(element.text or "" for element in fault.findall(".//{*}Value"))
    codes = re.findall(r":(\w{1,40})\s*$", code_lines, re.M)
    code = codes[-1] if codes else "no reason"
    if "NoSource" in codes:
        return OnvifBusyError(
            f"The device answered {operation} with NoSource. Check that the channel's camera is online."
        )
    is_rejection = not REJECTION_CODES.isdisjoint(codes) or UNSUPPORTED_PATTERN.search(" ".join(fault.itertext()))
    if is_rejection or DEVICE_FAILURE_CODES.isdisjoint(codes):
        return OnvifRejectionError(
            f"The camera refused {operation} ({code}). Check on the camera's own page that its current mode allows "
            "the setting, or use the maker's `protocol`."
        )
    return OnvifBusyError(f"The camera failed to process {operation} ({code}). If this lasts, restart it.")
