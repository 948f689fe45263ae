"""Sends requests to Dahua's CGI API, and distinguishes what a device lacks from what it fails to serve at the moment.

An error has no reason code. A device gives the same `Error` text for an unsupported request and under load, so the
distinction rests on whether it has served the request before, and on whether the error repeats.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from camtuner.cameras.base import LoginRefusedError, SettingRefusedError, sanitize_text
from camtuner.cameras.drivers.dahua_inputs import INPUT_TABLE, read_input_table
from camtuner.cameras.drivers.transient_errors import TransientResponseError, retry_transient_errors
from camtuner.cameras.drivers.vapix_replies import parse_listing
from camtuner.cameras.http import Call, CameraHttp

CONFIG_PATH = "/cgi-bin/configManager.cgi"
INFORMATION_PATH = "/cgi-bin/magicBox.cgi"
INFORMATION_ACTIONS = {
    "type": "getDeviceType",
    "sn": "getSerialNo",
    "version": "getSoftwareVersion",
    "class": "getDeviceClass",
}
"""The action that returns each field of the device's identity."""
UNSUPPORTED_STATUSES = (400, 501)
TRANSIENT_STATUSES = (*UNSUPPORTED_STATUSES, 500, 503)
"""The HTTP statuses with which a device may fail a request that it supports."""
MISSING_TABLE_STATUSES = (*UNSUPPORTED_STATUSES, 403, 500)
"""The HTTP statuses for a table that does not exist. Some recorders use 403, and some door stations 500."""
UNSUPPORTED_PATTERN = re.compile(rb"Bad Request|Not Implemented|getting param")
"""The usual error texts for an unsupported request. Most devices lack some table, so these are retried at once."""
MISSING_RIGHTS_TEXT = "Authority:check failure"

Entries = dict[str, str]


class DahuaCgi:
    """Reads the identity and the configuration tables of one Dahua device, and writes to those tables."""

    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        self._written_tables: set[str] = set()
        """The tables for which the device has accepted a write."""

    def fetch_information(self, name: str, *, is_required: bool) -> str | None:
        """Returns the identity field `name`, a key of `INFORMATION_ACTIONS`, or None if the device does not report it.

        If `is_required`, it raises `DeviceBusyError` instead of returning None.
        """
        action = INFORMATION_ACTIONS[name]
        statuses = TRANSIENT_STATUSES if is_required else UNSUPPORTED_STATUSES
        call = Call(INFORMATION_PATH, {"action": action}, may_lack_rights=name == "class", handled_statuses=statuses)
        return self._read_entries(call, action, lambda key: key == name, is_required=is_required).get(name)

    def fetch_table(self, name: str, *, is_required: bool) -> Entries:
        """Returns the entries of the configuration table `name` by key, or {} if the device does not have the table.

        If `is_required`, it raises `DeviceBusyError` instead of returning {}, and `LoginRefusedError` for HTTP 403.
        """
        statuses = TRANSIENT_STATUSES if is_required else MISSING_TABLE_STATUSES
        return self._read_table(name, statuses, is_required=is_required)

    def check_table_access(self, name: str) -> None:
        """Raises the `CameraError` for a 403 or 500 response to the table `name`, which `fetch_table` may suppress."""
        self._read_table(name, UNSUPPORTED_STATUSES, is_required=False)

    def write_entries(self, entries: Mapping[str, str]) -> None:
        """Sends `entries` in one request, which is never repeated.

        Raises `LoginRefusedError` if the account lacks the rights, and otherwise `SettingRefusedError` for an error.
        """
        tables = set(map(get_table_name, entries))
        # A recorder also answers 403 for a table that it does not let anybody write.
        may_be_read_only = bool(self._written_tables) and not tables <= self._written_tables
        statuses = (*UNSUPPORTED_STATUSES, 403) if may_be_read_only else UNSUPPORTED_STATUSES
        call = Call(CONFIG_PATH, {"action": "setConfig", **entries}, is_write=True, handled_statuses=statuses)
        response = self._http.send(call)
        if response.strip() == b"OK":
            self._written_tables |= tables
            return
        description = describe_response(response)
        if MISSING_RIGHTS_TEXT in description and not may_be_read_only:
            raise LoginRefusedError(
                f"{self._http.config.url} forbids this account to change settings ({description}). "
                "Give it operator rights."
            )
        raise SettingRefusedError(
            f"The camera refused a setting in {', '.join(sorted(tables))} ({description}). "
            "If this lasts, check that its own page lets this account change that setting."
        )

    def _read_table(self, name: str, statuses: Collection[int], *, is_required: bool) -> Entries:
        """Returns the entries of the table `name`. A response with one of the HTTP `statuses` has none."""
        call = Call(CONFIG_PATH, {"action": "getConfig", "name": name}, handled_statuses=statuses)
        if name == INPUT_TABLE:
            call = replace(call, may_lack_rights=not is_required, read_body=read_input_table)
        return self._read_entries(call, name, lambda key: get_table_name(key) == name, is_required=is_required)

    def _read_entries(
        self, call: Call, subject: str, is_expected_key: Callable[[str], bool], *, is_required: bool
    ) -> Entries:
        """Sends `call`, retrying after an error, and returns the entries that have an expected key.

        If `is_required`, the last error is a `DeviceBusyError` that names `subject`. Otherwise two errors give {}.
        """
        has_failed = False

        def request_entries() -> Entries:
            """Sends `call`, and raises `TransientResponseError` for an error that needs a delayed retry."""
            nonlocal has_failed
            response = self._http.send(call)
            listing = {key.removeprefix("table."): text for key, text in parse_listing(response).items()}
            entries = {key: text for key, text in listing.items() if is_expected_key(key)}
            if entries or (has_failed and not is_required):
                return entries
            has_failed = True
            if not is_required and UNSUPPORTED_PATTERN.search(response):
                return request_entries()
            raise TransientResponseError(
                f"{self._http.config.url} failed a request for {subject} that it has served before "
                f"({describe_response(response)}). It may be busy or starting; if this lasts, restart it and camtuner."
            )

        return retry_transient_errors(request_entries)


def describe_response(response: bytes) -> str:
    """Returns the start of the error text `response` as one line that is safe to display."""
    return sanitize_text(" ".join(response.decode("latin-1").split()))[:80] or "no error text"


def get_table_name(key: str) -> str:
    """Returns the table name at the start of a configuration key, such as `VideoColor`."""
    return re.split(r"[.\[]", key)[0]
