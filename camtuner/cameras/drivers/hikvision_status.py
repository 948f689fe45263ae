"""Classifies ISAPI's `ResponseStatus` document, which reports the result of a request."""

import re
from dataclasses import dataclass

from camtuner.cameras.base import LoginRefusedError, sanitize_text
from camtuner.cameras.drivers.transient_errors import TransientResponseError

FAULT_STATUSES = (400, 403, 500, 503)
"""The HTTP statuses whose body may be a `ResponseStatus`."""
SUCCESS_CODES = ("1", "7")
DEVICE_ERROR_CODE = "3"
TRANSIENT_CODES = ("2", DEVICE_ERROR_CODE)
"""The `statusCode` values for "Device Busy" and "Device Error"."""
BAD_CONTENT_CODE = "6"
MAX_STATUS_SIZE_BYTES = 2000


@dataclass(frozen=True)
class ResponseStatus:
    """The `statusCode`, `subStatusCode` and `statusString` of a response. An absent element is ""."""

    code: str
    subcode: str
    text: str

    def __str__(self) -> str:
        """Formats the codes for an error message."""
        return f"code {self.code or 'missing'}, {self.subcode or 'no reason'}"

    @property
    def is_success(self) -> bool:
        """Whether the device accepted the request. Some firmware sends `OK` with the code 0."""
        return self.code in SUCCESS_CODES or self.text.upper() == "OK"

    @property
    def is_unsupported(self) -> bool:
        """Whether the device does not implement the request, whichever `code` it gives."""
        return self.subcode == "notSupport"

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.code in TRANSIENT_CODES and not self.is_unsupported

    def check_privilege(self, path: str) -> None:
        """Raises `LoginRefusedError` if the account lacks the rights for `path`."""
        if self.subcode == "lowPrivilege":
            raise LoginRefusedError(f"The camera forbids this account to use {path} ({self}). Give it operator rights.")

    def check_general_errors(self, path: str) -> None:
        """Raises `LoginRefusedError` or `TransientResponseError` for an error that does not depend on the request."""
        self.check_privilege(path)
        if self.is_transient:
            raise TransientResponseError(
                f"The camera cannot serve {path} at present ({self}). If this lasts, check its log or restart it."
            )


def parse_status(response: bytes) -> ResponseStatus | None:
    """Returns the status in the body `response`, or None if it is anything else, such as settings or a JPEG."""
    texts = []
    for name in (b"statusCode", b"subStatusCode", b"statusString"):
        match = re.search(rb"<%b>([^<]{1,40})" % name, response[:MAX_STATUS_SIZE_BYTES])
        texts.append(sanitize_text(match[1].decode(errors="replace")).strip() if match else "")
    return ResponseStatus(*texts) if any(texts) else None
