"""The splitting of an RTSP connection that has stray bytes between its interleaved packets."""

import socket

import pytest

from camtuner.cameras.frames.rtsp_messages import iter_messages


def create_packet(channel):
    """Returns an interleaved RTP packet on `channel`."""
    return b"$" + bytes([channel]) + b"\x00\x0c\x80\x60" + bytes(10)


def parse_server_stream(stream):
    """Returns the messages and packets in the bytes `stream`."""
    server, client = socket.socketpair()
    with server, client:
        server.sendall(stream)
        server.shutdown(socket.SHUT_WR)
        return list(iter_messages(client, is_server=True))


@pytest.mark.parametrize("stray_bytes", [b"$", b"$\0", b"$\x63\0\x20\x80", b"$\0\0\x20\x40", b"$\0\0\0\x80"])
def test_stray_marker_loses_no_packet(stray_bytes):
    packets = [create_packet(channel) for channel in (0, 1, 2)]
    assert parse_server_stream(stray_bytes.join(packets)) == packets


def test_response_after_stray_marker_is_parsed():
    _, response = parse_server_stream(create_packet(0) + b"$RTSP/1.0 200 OK\r\nCSeq: 5\r\n\r\n")
    assert response.headers["CSeq"] == "5"


@pytest.mark.parametrize("channel_range", [b"100-101", b"100"])
def test_channels_from_transport_header_are_accepted(channel_range):
    response = b"RTSP/1.0 200 OK\r\nTransport: RTP/AVP/TCP;interleaved=%s\r\n\r\n" % channel_range
    packets = [create_packet(channel) for channel in (100, 101, 100)]
    assert parse_server_stream(response + b"".join(packets))[1:] == packets
