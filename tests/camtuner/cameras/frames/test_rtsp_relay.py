"""The relay's loopback listener, which any local process could connect to."""

import socket
from urllib.parse import urlsplit

from camtuner.cameras.authentication import Account
from camtuner.cameras.frames.rtsp_relay import RtspRelay
from camtuner.cameras.lockout import Lockout

INTERLEAVED_PACKET = b"$\x00\x00\x04data"
TIMEOUT_S = 10


def test_relay_drops_packets_until_client_sends_secret_url():
    with socket.create_server(("127.0.0.1", 0)) as camera_listener:
        server_url = f"rtsp://127.0.0.1:{camera_listener.getsockname()[1]}"
        relay = RtspRelay(f"{server_url}/stream", Account(), Lockout(server_url, Account()), TIMEOUT_S)
        with relay.open_session() as local_url, camera_listener.accept()[0] as camera_socket:
            camera_socket.settimeout(TIMEOUT_S)
            request = f"OPTIONS {local_url} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode()
            with socket.create_connection(("127.0.0.1", urlsplit(local_url).port)) as client:
                client.sendall(INTERLEAVED_PACKET + request)
                first_bytes = camera_socket.recv(1024)
    assert first_bytes.startswith(f"OPTIONS {server_url}/stream ".encode())
