"""Sends SOAP requests to a camera's ONVIF services.

The onveef library builds the requests and parses the responses. They are sent through `CameraHttp`, so that certificate
pinning and the time and size limits apply.
"""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from lxml import etree
from onveef import envelopes, parsers

from camtuner.cameras.base import CameraError, LoginRefusedError, MissingCredentialsError, PasswordRefusedError
from camtuner.cameras.drivers.onvif_faults import (
    OnvifBusyError,
    OnvifFaultError,
    OnvifRejectionError,
    create_fault_error,
    is_login_fault,
)
from camtuner.cameras.drivers.transient_errors import retry_transient_errors
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.http_call import BodyLogin, Call, Verdict
from camtuner.cameras.lockout import LoginAttempt
from camtuner.config.parsers import ONVIF_PATH

CLOCK_TOLERANCE_S = 2.0
"""The largest change of the clock offset, in seconds, that does not justify retrying a login.

Cameras report whole seconds, and reject a login whose timestamp is about five seconds from their time.
"""
TIME_ZONE_STEP_S = 15 * 60
"""Time zones differ from UTC by multiples of this many seconds."""
LOCAL_TIME_QUIRK = "reports local time as UTC"
"""The quirk of a camera that labels its local time as UTC, but checks a login's timestamp against the true UTC."""
RECENT_ACCEPTANCE_S = 30.0
"""For this long after an accepted request, a rejected write is attributed to the account's rights."""


@dataclass
class _DeviceClock:
    """The offset of a device's clock. Its channels share it, so a wrong offset costs only one rejected login."""

    offset_s: float = field(default_factory=lambda: time.time() - time.monotonic())
    """The device's time minus this PC's monotonic time."""
    reports_local_time: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


_device_clocks: WeakValueDictionary[str, _DeviceClock] = WeakValueDictionary()
_device_clocks_lock = threading.Lock()


class OnvifSession:
    """Calls one camera's ONVIF services, with login tokens whose timestamps follow the camera's clock."""

    def __init__(self, http: CameraHttp) -> None:
        self.config = http.config
        self._http = http
        self._service_urls = {"device": ONVIF_PATH}
        with _device_clocks_lock:
            self._clock = _device_clocks.setdefault(http.config.url, _DeviceClock())
        self._token_offset_s = self._clock.offset_s
        """The clock offset that the latest token was built with."""
        self._accepted_at_s: float | None = None
        """The monotonic time of the latest accepted login."""
        self._lacks_write_rights = False

    def discover_services(self) -> None:
        """Reads the camera's clock, and then the URLs of its services from GetServices or GetCapabilities."""
        device_time_s = self._read_device_time()
        self._clock.reports_local_time |= self._http.lockout.has_quirk(LOCAL_TIME_QUIRK)
        with self._clock.lock:
            self._set_clock_offset(device_time_s)
        try:
            service_urls = parsers.parse_services(self.call_service("device", envelopes.device_get_services()))
        except OnvifFaultError:
            service_urls = {}
        if not service_urls:
            service_urls = parsers.parse_capabilities(self.call_service("device", envelopes.device_get_capabilities()))
        self._service_urls = service_urls | {"device": ONVIF_PATH}

    def call_service(self, service: str, request: str, *, may_retry: bool = True) -> str:
        """Sends the XML `request` to `service`, and returns the response envelope.

        If `may_retry` is set, a read is repeated after a device failure, but only once the login is proven: a fault
        does not show whether the password was accepted, so each repetition would use a login slot.
        """
        is_login_proven = self._accepted_at_s is not None or self._http.account.username is None
        if may_retry and is_login_proven and _parse_operation(request)[1].startswith("Get"):
            return retry_transient_errors(partial(self._send_with_login, service, request), OnvifBusyError)
        return self._send_with_login(service, request)

    def call_media_service(self, build_request: Callable[..., str]) -> str:
        """Sends the request from `build_request` to the Media service, or to Media2 if the camera has only that."""
        use_media2 = "media" not in self._service_urls and "media2" in self._service_urls
        return self.call_service("media2" if use_media2 else "media", build_request(use_media2=use_media2))

    def _send_with_login(self, service: str, request: str) -> str:
        """Sends `request`, and retries a rejected login once if a clock offset may have caused it.

        ONVIF uses one fault for a wrong password and for missing rights. It raises `LoginRefusedError` for a write that
        is rejected just after the same credentials were accepted, and otherwise `PasswordRefusedError`.
        """
        if self._http.account.username is None:
            return self._send_request(service, request, None)
        is_write = _parse_operation(request)[1].startswith("Set")
        login = self._create_login(request, None)
        try:
            response = self._send_request(service, request, login)
        except PasswordRefusedError:
            if attempt := login.rejected_attempt:
                self._lacks_write_rights = False
                is_proven = is_write and self._is_login_recent()
                if retry_response := self._retry_with_corrected_clock(service, request, attempt, is_proven=is_proven):
                    return retry_response
                self._lacks_write_rights = is_proven
            # The device may count the rejected writes as failed logins, so the limiter defers later requests too.
            if self._lacks_write_rights:
                raise LoginRefusedError(
                    f"{self.config.url} lets this account read its settings, but not change them. "
                    "Give the ONVIF account operator rights."
                ) from None
            raise
        self._lacks_write_rights &= not is_write
        return response

    def _is_login_recent(self) -> bool:
        """Returns whether the device accepted this session's login within `RECENT_ACCEPTANCE_S`."""
        return self._accepted_at_s is not None and time.monotonic() - self._accepted_at_s < RECENT_ACCEPTANCE_S

    def _retry_with_corrected_clock(
        self, service: str, request: str, rejected_attempt: LoginAttempt, *, is_proven: bool
    ) -> str | None:
        """Resends `request` with a corrected clock offset after a rejected login, and returns the response.

        Returns None without a retry if the clock cannot be the cause, because a second wrong password would use up the
        login slots. `is_proven` means that the device has just accepted the current assumption about its time zone.
        """
        login = self._create_login(request, rejected_attempt)
        try:
            if not self._correct_clock(may_change_zone=not is_proven):
                rejected_attempt.record_rejection()
                return None
            response = self._send_request(service, request, login)
        except OnvifFaultError:  # The device accepted the token, and declined the operation.
            rejected_attempt.cancel_attempt()
            raise
        except CameraError:
            rejected_attempt.record_rejection()
            raise
        self._http.lockout.set_quirk(LOCAL_TIME_QUIRK, is_present=self._clock.reports_local_time)
        return response

    def _correct_clock(self, *, may_change_zone: bool) -> bool:
        """Rereads the camera's clock, and returns whether the offset now differs from that of the rejected token.

        If it is unchanged and `may_change_zone` is set, the opposite assumption about local time is tried.
        """
        device_time_s = self._read_device_time()
        with self._clock.lock:
            for _ in range(2):
                self._set_clock_offset(device_time_s)
                if abs(self._clock.offset_s - self._token_offset_s) > CLOCK_TOLERANCE_S:
                    return True
                if not may_change_zone:
                    return False
                self._clock.reports_local_time = not self._clock.reports_local_time
            self._set_clock_offset(device_time_s)
        return False

    def _read_device_time(self) -> float:
        """Returns the camera's clock as Unix time, or this PC's time if the camera does not report it."""
        try:
            response = self._send_request("device", envelopes.device_get_system_date_time(), None)
            return datetime(**parsers.parse_system_datetime(response)["UTCDateTime"], tzinfo=UTC).timestamp() + 0.5
        except (OnvifFaultError, LoginRefusedError, KeyError, ValueError, OverflowError):
            return time.time()

    def _set_clock_offset(self, device_time_s: float) -> None:
        """Stores the offset to `device_time_s`, without the time zone if the camera reports local time as UTC."""
        zone_offset_s = round((device_time_s - time.time()) / TIME_ZONE_STEP_S) * TIME_ZONE_STEP_S
        if self._clock.reports_local_time and abs(zone_offset_s) <= 14 * 3600:
            device_time_s -= zone_offset_s
        self._clock.offset_s = device_time_s - time.monotonic()

    def _create_login(self, request: str, retry_of: LoginAttempt | None) -> BodyLogin:
        """Returns the WS-Security login for `request`. It may be retried unless it is itself a retry."""
        ping = self._create_call("device", envelopes.device_get_system_date_time(), None)
        build_body = partial(self._build_signed_envelope, request)
        return BodyLogin(build_body, _get_verdict, ping, retry_of=retry_of, may_retry=retry_of is None)

    def _build_signed_envelope(self, request: str) -> bytes:
        """Returns the SOAP envelope for `request`, with a login token that is timestamped by the camera's clock."""
        username, password, _ = self._http.account
        self._token_offset_s = self._clock.offset_s
        offset_s = self._token_offset_s + time.monotonic() - time.time()
        envelope: str = envelopes.build_envelope(
            request, username=username or "", password=password or "", clock_offset_s=offset_s
        )
        # Some cameras refuse this attribute, and none needs it.
        return envelope.replace(' s:mustUnderstand="1"', "", 1).encode()

    def _create_call(self, service: str, request: str, login: BodyLogin | None) -> Call:
        """Returns the HTTP POST call that carries the XML `request` to `service`."""
        envelope = envelopes.build_envelope(request, username="", password="")
        prefix, operation = _parse_operation(request)
        namespace = re.findall(rf'xmlns:{prefix}="([^"]+)"', envelope)[0]
        return Call(
            self._service_urls[service],
            method="POST",
            body=envelope.encode(),
            content_type=f'application/soap+xml; charset=utf-8; action="{namespace}/{operation}"',
            alias=f"ONVIF {service} service",
            is_write=operation.startswith("Set"),
            is_query=operation.startswith("Get"),
            handled_statuses=(400, 500),
            login=login,
        )

    def _send_request(self, service: str, request: str, login: BodyLogin | None) -> str:
        """Sends `request` to `service` once, and returns the response XML. Raises `CameraError` for a SOAP fault."""
        url = self.config.url
        if service not in self._service_urls:
            raise OnvifRejectionError(
                f"{url} has no ONVIF {service} service. Enable ONVIF on the camera's own page, update its firmware, "
                "or use the maker's `protocol`."
            )
        root = _parse_envelope(self._http.send(self._create_call(service, request, login)))
        if root is None or root.find("{*}Body") is None:
            raise CameraError(f"{url} did not answer in ONVIF. Check `url` and its port, and that ONVIF is turned on.")
        fault = root.find("{*}Body/{*}Fault")
        if fault is None:
            if login:
                self._accepted_at_s = time.monotonic()
            return str(etree.tostring(root, encoding="unicode"))
        if is_login_fault(fault):
            if login is None:
                raise MissingCredentialsError(url)
            raise self._http.create_password_error("; many cameras keep separate accounts for ONVIF")
        raise create_fault_error(fault, _parse_operation(request)[1])


def _parse_operation(request: str) -> tuple[str, str]:
    """Returns the namespace prefix and the name of the first element of the SOAP `request`, which is its operation."""
    prefix, operation = re.findall(r"<(\w+):(\w+)", request)[0]
    return prefix, operation


def _get_verdict(response_body: bytes) -> Verdict:
    """Returns whether a SOAP response shows that the login was accepted, rejected, or neither."""
    root = _parse_envelope(response_body)
    if root is None or root.find("{*}Body") is None:
        return Verdict.UNKNOWN
    fault = root.find("{*}Body/{*}Fault")
    if fault is None:
        return Verdict.ACCEPTED
    return Verdict.REJECTED if is_login_fault(fault) else Verdict.UNKNOWN


def _parse_envelope(response_body: bytes) -> Any:
    """Returns the root element of the SOAP envelope in `response_body`, or None if there is no complete envelope.

    It repairs the invalid XML that cameras send: stray bytes, unescaped ampersands and undeclared namespace prefixes.
    """
    match = re.search(r"<(\w+:)?Envelope\b.*Envelope>", response_body.decode(errors="replace"), re.S)
    if not match:
        return None
    text = re.sub(r"&(?!#?\w+;)", "&amp;", match[0])
    root = etree.fromstring(text.encode(), etree.XMLParser(recover=True, resolve_entities=False))
    if root is None:
        return None
    for element in root.iter("*"):
        if not element.tag.startswith("{") and ":" in element.tag:
            element.tag = element.tag.rpartition(":")[2]
        undeclared_names = [name for name in element.attrib if ":" in name and not name.startswith("{")]
        for name in undeclared_names:
            del element.attrib[name]
    return root
