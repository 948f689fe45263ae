"""Splits an RTSP connection into its messages and its interleaved media packets."""

import http.client
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader

from camtuner.cameras.lockout import LoginAttempt

MAX_LINE_BYTES = 8192
MAX_BODY_BYTES = 1 << 20
MAX_STRAY_BYTES = 1 << 16
"""The maximum number of consecutive bytes that are skipped between packets. It is the size of the largest packet."""
PACKET_MARKER = b"$"
RESPONSE_PREFIX = b"RTSP/1.0 "
PACKET_HEADER_BYTES = 4
"""The size of the marker, the channel and the 16-bit length that precede each RTP or RTCP packet."""
USUAL_CHANNELS = range(8)
"""The channels of the first four tracks. A server may send a track, such as audio, that no SETUP has requested."""
RTP_VERSION = 2
PACKET_TYPE_INDEX = 5
"""The index of the second byte of the RTP or RTCP header in an interleaved packet."""
RTCP_PACKET_TYPES = range(192, 224)
"""The values of that byte that distinguish RTCP from RTP (RFC 5761, section 4)."""


@dataclass
class RtspMessage:
    """One RTSP request or response."""

    start_line: list[str]
    """The request line or the status line, split into at most three fields."""
    headers: http.client.HTTPMessage
    body: bytes
    attempt: LoginAttempt | None = None
    """The login attempt of a request that was sent with credentials."""
    retry_of: LoginAttempt | None = None
    was_nonce_old: bool = False
    """Whether `retry_of` used the nonce of an earlier request."""
    is_challenged: bool = False
    """Whether the credentials answer a challenge to this same request, so that their nonce is fresh."""

    def set_header(self, name: str, value: str) -> None:
        """Sets the RTSP header `name` to `value`, replacing any existing headers of that name."""
        del self.headers[name]
        self.headers[name] = value

    def __bytes__(self) -> bytes:
        """Serialises the RTSP message for sending: its start line, headers and body."""
        lines = [" ".join(self.start_line), *(f"{name}: {value}" for name, value in self.headers.items()), "", ""]
        return "\r\n".join(lines).encode("latin-1", "replace") + self.body


def iter_messages(connection: socket.socket, *, is_server: bool = False) -> Iterator[RtspMessage | bytes]:
    """Yields each RTSP message from `connection`, and each interleaved media packet as raw bytes.

    Some servers send stray bytes between packets. With `is_server`, anything after the first packet that is neither a
    packet nor a response is skipped. Raises `HTTPException` for other malformed data.
    """
    may_skip_bytes = False
    channels = set(USUAL_CHANNELS)
    with connection.makefile("rb") as reader:
        while prefix := _skip_stray_bytes(reader, channels) if may_skip_bytes else reader.read(1):
            if prefix.startswith(PACKET_MARKER):
                may_skip_bytes = is_server
                yield _read_packet(prefix, reader)
            elif prefix not in b"\r\n":
                message = _read_message(prefix, reader)
                for channel in map(int, re.findall(r"\d+", find_interleaved_parameter(message))):
                    channels.update((channel, channel + 1))  # The RTCP channel may be implicit.
                yield message


def find_interleaved_parameter(message: RtspMessage) -> str:
    """Returns the channel parameter of the `Transport` header, such as `interleaved=0-1`, or "" if there is none."""
    match = re.search(r"interleaved=\d+(-\d+)?", message.headers.get("Transport", ""))
    return match[0] if match else ""


def is_media_packet(packet: bytes) -> bool:
    """Returns whether the interleaved `packet` is RTP. A server keeps sending RTCP reports when it has no video."""
    return len(packet) > PACKET_TYPE_INDEX and packet[PACKET_TYPE_INDEX] not in RTCP_PACKET_TYPES


def _skip_stray_bytes(reader: BufferedReader, channels: set[int]) -> bytes:
    """Reads through the next `RESPONSE_PREFIX`, or the start of the next packet on one of `channels`, and returns it.

    Returns empty bytes at the end of input. Raises `HTTPException` after `MAX_STRAY_BYTES`.
    """
    consumed_bytes = bytearray()
    while len(consumed_bytes) <= MAX_STRAY_BYTES:
        byte = reader.read(1)
        if not byte:
            return b""
        consumed_bytes += byte
        packet_start = bytes(consumed_bytes[-PACKET_HEADER_BYTES - 1 :])
        if _is_packet_start(packet_start, channels):
            return packet_start
        if consumed_bytes.endswith(RESPONSE_PREFIX):
            return RESPONSE_PREFIX
    raise http.client.HTTPException


def _is_packet_start(prefix: bytes, channels: set[int]) -> bool:
    """Returns whether `prefix` is a packet header for one of `channels`, followed by a byte with `RTP_VERSION`."""
    if len(prefix) <= PACKET_HEADER_BYTES or not prefix.startswith(PACKET_MARKER):
        return False
    has_payload = any(prefix[2:PACKET_HEADER_BYTES])
    return prefix[1] in channels and has_payload and prefix[PACKET_HEADER_BYTES] >> 6 == RTP_VERSION


def _read_packet(prefix: bytes, reader: BufferedReader) -> bytes:
    """Reads one interleaved packet whose `prefix` is already consumed, and returns it with its header."""
    packet_start = prefix + reader.read(max(PACKET_HEADER_BYTES - len(prefix), 0))
    packet_size = PACKET_HEADER_BYTES + int.from_bytes(packet_start[2:PACKET_HEADER_BYTES])
    return packet_start + reader.read(packet_size - len(packet_start))


def _read_message(prefix: bytes, reader: BufferedReader) -> RtspMessage:
    """Reads one RTSP message whose `prefix` is already consumed. Raises `HTTPException` if it is malformed."""
    start_line = (prefix + reader.readline(MAX_LINE_BYTES)).decode("latin-1").strip().split(" ", 2)
    if len(start_line) < 2 or not any(part.startswith("RTSP/") for part in start_line):
        raise http.client.HTTPException
    headers = http.client.parse_headers(reader)
    body_length = int(headers.get("Content-Length", 0))
    if not 0 <= body_length <= MAX_BODY_BYTES:
        raise http.client.HTTPException
    return RtspMessage(start_line, headers, reader.read(body_length))
