"""A minimal RTSP server on loopback, whose responses and packets a test can change."""

import http.client
import itertools
import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

import av

from tests.videos import create_flat_image

FRAME_PERIOD_S = 0.02
GREY_LEVEL = 120
RTCP_REPORT = b"$\x01\x00\x1c\x80\xc8\x00\x06" + bytes(24)
NO_RESPONSE = "no response"
DISCONNECT = "disconnect"


@cache
def encode_frames():
    """Returns the NAL units of one H.264 key frame, and those of the following frame, which depends on it."""
    encoder = av.CodecContext.create("libx264", "w")
    image = create_flat_image(GREY_LEVEL)
    encoder.height, encoder.width = image.shape[:2]
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, 50)
    encoder.thread_count = 1
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency"}
    frames = []
    for index in range(2):
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = index
        (packet,) = encoder.encode(frame)
        frames.append(re.split(b"\0{2,3}\1", bytes(packet))[1:])
    return frames


@dataclass
class StreamScript:
    """What the server sends on each connection."""

    key_frame_delay_s: float = 0
    """The time for which only dependent frames are sent. All later frames are key frames."""
    video_duration_s: float = 60
    filler: bytes = b""
    """The bytes that follow each frame, and that continue after `video_duration_s`."""
    closes_after_video: bool = False
    codec: str = "H264"
    statuses: dict = field(default_factory=dict)
    """By method: a status code other than 200, `NO_RESPONSE` or `DISCONNECT`."""
    methods: list = field(default_factory=list)
    """The methods of the requests that the server has received."""


class StreamHandler(socketserver.StreamRequestHandler):
    def handle(self):
        """Answers the requests of one connection as the server's script prescribes."""
        script = self.server.script
        with suppress(OSError):
            while first_byte := self.rfile.read(1):
                if first_byte == b"$":
                    self.rfile.read(int.from_bytes(self.rfile.read(3)[1:]))
                    continue
                method = (first_byte + self.rfile.readline()).split()[0].decode()
                sequence_number = http.client.parse_headers(self.rfile)["CSeq"]
                script.methods.append(method)
                status = script.statuses.get(method, 200)
                if status == DISCONNECT:
                    return
                if status != NO_RESPONSE:
                    self.send_response(method, status, sequence_number)
                if method == "PLAY" and status == 200:
                    threading.Thread(target=self.send_video, daemon=True).start()

    def send_response(self, method, status, sequence_number):
        """Sends the response to `method`, with a session description for DESCRIBE."""
        description = f"v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 {self.server.script.codec}/90000\r\n"
        body = description if method == "DESCRIBE" else ""
        headers = f"CSeq: {sequence_number}\r\nSession: 7\r\nContent-Length: {len(body)}\r\n"
        if method == "SETUP":
            headers += "Transport: RTP/AVP/TCP;interleaved=0-1\r\n"
        self.request.sendall(f"RTSP/1.0 {status} Status\r\n{headers}\r\n{body}".encode())

    def send_video(self):
        """Sends a frame every `FRAME_PERIOD_S`, with one RTP packet for each NAL unit, until the connection ends."""
        script = self.server.script
        key_frame, dependent_frame = encode_frames()
        packet_numbers = itertools.count()
        with suppress(OSError):
            for frame_index in itertools.count():
                time_s = frame_index * FRAME_PERIOD_S
                nal_units = key_frame if time_s >= script.key_frame_delay_s else dependent_frame
                if time_s >= script.video_duration_s:
                    nal_units = []
                for nal_unit in nal_units:
                    header = struct.pack(">BBHII", 0x80, 96, next(packet_numbers), round(time_s * 90000), 1)
                    self.request.sendall(b"$\0" + len(header + nal_unit).to_bytes(2) + header + nal_unit)
                if script.closes_after_video and not nal_units:
                    self.request.shutdown(socket.SHUT_RDWR)
                self.request.sendall(script.filler)
                time.sleep(FRAME_PERIOD_S)


@contextmanager
def serve_stream(script):
    """Runs a server for the `StreamScript` on a free port, and yields its stream's URL."""
    encode_frames()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), StreamHandler) as server:
        server.daemon_threads = True
        server.script = script
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"rtsp://127.0.0.1:{server.server_address[1]}/stream"
        finally:
            server.shutdown()
