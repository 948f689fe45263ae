"""A loopback proxy that gives mosquitto the behaviour of other brokers."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

CONNECT = 1
PUBLISH = 3
SUBSCRIBE = 8
UNSUPPORTED_VERSION_REPLY = b"\x20\x02\x00\x01"


class MqttProxy(socketserver.ThreadingTCPServer):
    """Forwards packets to `broker_port`, except those that its attributes select. They may change while it runs."""

    daemon_threads = True

    def __init__(self, broker_port, version_5_reply):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.broker_port = broker_port
        self.url = f"mqtt://127.0.0.1:{self.server_address[1]}"
        self.version_5_reply = version_5_reply
        """The bytes with which an MQTT 5 CONNECT is answered before the connection closes. None forwards it."""
        self.dropped_connection_count = 0
        """The number of further connections that are closed without a CONNACK, as while a broker starts."""
        self.closing_topic = None
        """A PUBLISH or SUBSCRIBE for this topic closes the connection."""
        self.refused_filter = None
        """A SUBSCRIBE for this filter gets the failure code 0x80. This needs MQTT 3.1.1."""


class ProxyHandler(socketserver.BaseRequestHandler):
    """Serves one client connection."""

    def handle(self):
        with suppress(OSError, IndexError), socket.create_connection(("127.0.0.1", self.server.broker_port)) as broker:
            for connection in (broker, self.request):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                readable_sockets, _, _ = select.select([self.request, broker], [], [])
                if broker in readable_sockets:
                    self.request.sendall(b"".join(read_packet(broker)))
                elif not self._forward_client_packet(broker):
                    return

    def _forward_client_packet(self, broker):
        """Forwards or answers one packet, and returns whether the connection stays open."""
        proxy = self.server
        header, body = read_packet(self.request)
        packet_type = header[0] >> 4
        if packet_type == CONNECT and proxy.dropped_connection_count:
            proxy.dropped_connection_count -= 1
            return False
        if packet_type == CONNECT and body[6] == 5 and proxy.version_5_reply is not None:
            self.request.sendall(proxy.version_5_reply)
            return False
        if packet_type in (PUBLISH, SUBSCRIBE) and contains_topic(body, proxy.closing_topic):
            return False
        if packet_type == SUBSCRIBE and contains_topic(body, proxy.refused_filter):
            self.request.sendall(b"\x90\x03" + body[:2] + b"\x80")
        else:
            broker.sendall(header + body)
        return True


def contains_topic(body, topic):
    """Returns whether the packet `body` contains `topic` as a length-prefixed string."""
    return bool(topic) and len(topic).to_bytes(2) + topic.encode() in body


def read_packet(connection):
    """Returns the fixed header and the body of the next packet. Raises `IndexError` at the end of the stream."""
    header = connection.recv(2, socket.MSG_WAITALL)
    length_index = 1
    while header[length_index] & 0x80:
        header += connection.recv(1)
        length_index += 1
    length = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(header[1:]))
    return header, connection.recv(length, socket.MSG_WAITALL) if length else b""


@contextmanager
def run_mqtt_proxy(broker, version_5_reply=None):
    """Yields a running `MqttProxy` in front of the `Mosquitto` instance `broker`."""
    with MqttProxy(broker.port, version_5_reply) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
