"""Records a camera's HTTP exchanges for a bug report, with secrets, serial numbers, addresses and images removed."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlsplit
from xml.sax.saxutils import escape

from camtuner.cameras.http import Call
from camtuner.config.camera import CameraConfig

BUNDLE_FORMAT_VERSION = 1
SNAPSHOT_PATH_PLACEHOLDER = "/picture"
REDACTED = "removed"
PRIVATE_FIELD = (
    r"(?:\w*(?:serial\w*|mac|macAddress|HwAddress|Address|deviceName|deviceID|location|contact|password|userName)"
    r"|sn|name|uid|detail|text|Nonce|Created|Url)"
)
"""A pattern for the names of the fields whose values are redacted. It is matched case-insensitively."""
REDACTION_RULES = (
    # SOAP headers.
    (r"<(\w+:)?Header\b.*?Header>", ""),
    # ONVIF stream, snapshot and service addresses.
    (r"(<(?:\w+:)?Uri>)\s*rtsp:[^<]*", r"\1rtsp://camera.invalid/stream"),
    (r"(<(?:\w+:)?Uri>)(?!rtsp:)[^<]*", rf"\1http://camera.invalid{SNAPSHOT_PATH_PLACEHOLDER}"),
    (r"(<(?:\w+:)?XAddr>)\s*\w+://[^/<]*", r"\1http://camera.invalid"),
    # Private fields as XML elements, JSON members, key=value lines and XML parameter attributes.
    (rf"(<(?:\w+:)?{PRIVATE_FIELD}(?:\s[^>]*)?>)[^<]*[^<\s][^<]*", rf"\1{REDACTED}"),
    (rf'("{PRIVATE_FIELD}"\s*:\s*)"(?:[^"\\]|\\.)*"', rf'\1"{REDACTED}"'),
    (rf"(?m)^((?:[^=\n]*\.)?{PRIVATE_FIELD}=)[^\r\n]*", rf"\1{REDACTED}"),
    (rf'(<parameter name="{PRIVATE_FIELD}"[^>]*? value=")[^"]*', rf"\1{REDACTED}"),
    # MAC and IPv4 addresses.
    (r"\b(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}\b", REDACTED),
    (r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w.])", "192.0.2.1"),
)
"""Pairs of a pattern and its replacement, applied in order."""


class ExchangeRecorder:
    """Collects one camera's HTTP requests and replies, for the bundle that `camtuner check --bundle` writes."""

    def __init__(self, config: CameraConfig) -> None:
        self._config = config
        self._exchanges: list[tuple[Call, int, bytes]] = []
        self._private_values: list[str | None] = []

    def record_exchange(self, call: Call, status: int, reply: bytes) -> None:
        """Stores a request with its HTTP `status` and `reply` body. A reply that is an image is stored as empty."""
        is_image = call.is_frame and status == 200 and not reply.lstrip().startswith((b"<", b"[", b"Error"))
        self._exchanges.append((call, status, b"" if is_image else reply))

    def add_private_values(self, values: Iterable[str | None]) -> None:
        """Adds texts that must not occur in the bundle, such as the password and the serial number."""
        self._private_values += values

    def build_bundle(self) -> dict[str, Any]:
        """Returns the recorded exchanges in redacted, JSON-serialisable form.

        Private fields are redacted by name. Then the private values, the username, the host name and any session tokens
        are redacted wherever else they occur, whether plain or escaped for a URL, XML or JSON.
        """
        config = self._config
        secrets = [*self._private_values, config.username, urlsplit(config.url).hostname]
        secrets += [str(call.query["token"]) for call, *_ in self._exchanges if "token" in call.query]
        encoded_secrets = {
            encoded_secret
            for secret in secrets
            if secret
            for encoded_secret in (secret, quote(secret, safe=""), escape(secret), json.dumps(secret)[1:-1])
        }

        def redact_data(data: bytes) -> str:
            """Decodes `data` as Latin-1, and returns the text with private fields, addresses and known secrets
            replaced.
            """
            text = data.decode("latin-1")
            for pattern, replacement in REDACTION_RULES:
                text = re.sub(pattern, replacement, text, flags=re.I | re.S)
            for secret in sorted(encoded_secrets, key=len, reverse=True):
                text = re.sub(rf"(?<!\w){re.escape(secret.encode().decode('latin-1'))}(?!\w)", REDACTED, text)
            return text

        exchanges = []
        for call, status, reply in self._exchanges:
            if call.is_frame and call.alias:
                path = SNAPSHOT_PATH_PLACEHOLDER
            else:
                path = redact_data(urlsplit(call.path).path.encode())
            is_omitted_image = call.is_frame and status == 200 and not reply
            exchanges.append(
                {
                    "method": call.method,
                    "path": path,
                    "query": {key: str(value) for key, value in call.query.items() if key not in ("token", "rs")},
                    "request": redact_data(call.body or b""),
                    "status": status,
                    "reply": None if is_omitted_image else redact_data(reply),
                }
            )
        return {"protocol": config.protocol, "channel": config.channel, "exchanges": exchanges}
