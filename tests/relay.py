"""A real RTSP server, mediamtx, on a free port."""

import json
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from camtuner.core.http_server import find_free_port
from tests.support import require_program, wait_until
from virtual_camera.footage.encoding import open_video_writer

RELAY_PASSWORD = "p@ss#word&100"
"""A substitute for `PASSWORD`, because mediamtx accepts a smaller character set than a camera does."""


class RtspServer:
    """A context manager that runs mediamtx on loopback, at `url`."""

    def __init__(self, login=None):
        """Chooses a free port and builds mediamtx's configuration, without starting it.

        `login` is the authentication method, "basic" or "digest". If set, readers must log in as "operator".
        """
        self._program_path = require_program("mediamtx")
        self.port = find_free_port()
        self.url = f"rtsp://127.0.0.1:{self.port}"
        reader = {"user": "operator", "pass": RELAY_PASSWORD} if login else {"user": "any"}
        users = [
            reader | {"permissions": [{"action": "read"}]},
            {"user": "any", "permissions": [{"action": "publish"}]},
        ]
        self._config = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "rtspAuthMethods": [login or "basic"],
            "authInternalUsers": users,
            "paths": {"all_others": None},
        }

    def __enter__(self):
        """Starts mediamtx in a temporary directory, waits until it accepts connections, and returns `self`."""
        self._directory = tempfile.TemporaryDirectory()
        config_path = Path(self._directory.name) / "mediamtx.yml"
        config_path.write_text(json.dumps(self._config))
        self._process = subprocess.Popen([self._program_path, config_path], cwd=self._directory.name)
        wait_until(self._is_listening)
        return self

    def __exit__(self, *_):
        """Kills mediamtx, waits for it to exit, and deletes its temporary directory."""
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()

    @contextmanager
    def publish_stream(self, path, capture_frame):
        """Streams the images from `capture_frame` to `path` on a background thread, and yields the stream's URL."""
        stream_url = f"{self.url}/{path}"
        stop_event = threading.Event()
        first_frame_event = threading.Event()

        def publish_frames():
            """Writes a captured frame to the RTSP stream every 40 ms until `stop_event` is set, and sets
            `first_frame_event` after the first.
            """
            with open_video_writer(stream_url, 5) as write_frame:
                start_time_s = time.monotonic()
                while not stop_event.wait(0.04):
                    write_frame(capture_frame(), time.monotonic() - start_time_s)
                    first_frame_event.set()

        thread = threading.Thread(target=publish_frames)
        thread.start()
        try:
            assert first_frame_event.wait(30)
            yield stream_url
        finally:
            stop_event.set()
            thread.join()

    def _is_listening(self):
        """Returns whether the port accepts a TCP connection. Raises `AssertionError` if mediamtx has exited."""
        assert self._process.poll() is None, "mediamtx did not start"
        try:
            with socket.create_connection(("127.0.0.1", self.port)):
                return True
        except OSError:
            return False
