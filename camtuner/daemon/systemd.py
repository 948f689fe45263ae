"""systemd's notification protocol (sd_notify(3))."""

import os
import socket
from contextlib import suppress


def send_notification(message: str) -> None:
    """Sends `message`, such as "READY=1", to systemd. Does nothing if the process is not a systemd service."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address[0] == "@":  # An address in Linux's abstract socket namespace.
        address = "\0" + address[1:]
    # Errors are ignored: systemd's own timeouts reveal a lost message, and the cameras must still be restored.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, suppress(OSError):
        notify_socket.sendto(message.encode(), socket.MSG_DONTWAIT, address)
