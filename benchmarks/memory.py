"""Measures the daemon's peak resident memory, including its estimator, while it tunes a virtual camera. Linux only.

Each argument is the URL of a NATS or RTSP server, and adds a case in which the daemon reads its frames from there.
"""

import asyncio
import itertools
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import requests
import yaml

from camtuner.core.http_server import find_free_port, serve_wsgi
from camtuner.core.imaging.footage import Footage
from camtuner.core.nats_stream import Broker
from camtuner.integrations.web.link import TOKEN_FILE
from camtuner.tools.demo import load_street_footage
from virtual_camera.camera import VirtualCamera
from virtual_camera.footage.encoding import open_video_writer
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import create_onvif_app, create_vapix_app
from virtual_camera.server.onvif import OnvifDevice
from virtual_camera.server.streaming import stream_frames

FRAME_SIZE_PX = (1280, 720)
LARGE_FRAME_SIZE_PX = (2560, 1920)
LIGHTING_DURATION_S = 20
"""The duration of each lighting condition."""
IMPORT_ONLY_SCRIPT = "import time, cv2, numpy, onnxruntime, pydantic, requests, zmq; time.sleep(60)"
"""The baseline process, which only imports the daemon's libraries."""


def read_peak_memory_mb(pid: int) -> float:
    """Returns the peak resident memory of the process `pid` since it started, from /proc."""
    (peak_kb,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak_kb) * 1024 / 1e6


def stop_and_get_peak_memory_mb(process: subprocess.Popen[bytes]) -> float:
    """Terminates `process`, and returns the peak resident memory that it had reached."""
    peak_memory_mb = read_peak_memory_mb(process.pid)
    process.terminate()
    process.wait()
    return peak_memory_mb


def measure_daemon_memory_mb(size_px: tuple[int, int], directory: Path, source: str, *, has_web_page: bool) -> float:
    """Returns the peak resident memory of a daemon that tunes one virtual camera through fog, night and clear lighting.

    `source` supplies the frames: it is "vapix", "onvif", or the URL of a NATS or RTSP server. If `has_web_page`, the
    daemon also serves its web page and metrics, which are polled. `directory` receives the frames and the state.
    """
    for index, frame in enumerate(itertools.islice(load_street_footage().iter_frames(), 0, None, 8)):
        cv2.imwrite(str(directory / f"{index}.jpg"), cv2.resize(frame, size_px))
    camera = VirtualCamera(Footage(directory), sensor=Sensor())
    config_path = directory / "camtuner.yaml"
    web_port = find_free_port()
    with ExitStack() as stack:
        protocol = "onvif" if source == "onvif" else "vapix"
        app = create_onvif_app(OnvifDevice(camera)) if protocol == "onvif" else create_vapix_app(camera)
        camera_port = stack.enter_context(serve_wsgi(app))
        camera_config: dict[str, object] = {
            "name": "bench",
            "url": f"http://127.0.0.1:{camera_port}",
            "protocol": protocol,
        }
        if source.startswith("nats"):
            camera_config["nats"] = {"url": source, "subject": "bench"}
            stream_coroutine = stream_frames(camera, Broker(source), "bench", print)
            threading.Thread(target=asyncio.run, args=(stream_coroutine,), daemon=True).start()
        write_rtsp_frame = None
        if source.startswith("rtsp"):
            rtsp_url = f"{source}/bench"
            camera_config["rtsp"] = rtsp_url
            write_rtsp_frame = stack.enter_context(open_video_writer(rtsp_url, 3))
        config = {
            "state_dir": "state",
            "interval_s": 1,
            "listen": web_port if has_web_page else None,
            "cameras": [camera_config],
        }
        config_path.write_text(yaml.safe_dump(config))

        daemon = subprocess.Popen([sys.executable, "-m", "camtuner", "run", "--config", str(config_path)])
        start_time_s = time.monotonic()
        for lighting in ("fog", "night", "clear"):
            camera.weather = WEATHERS[lighting]
            end_time_s = time.monotonic() + LIGHTING_DURATION_S
            while (now_s := time.monotonic()) < end_time_s:
                if write_rtsp_frame:
                    write_rtsp_frame(camera.capture(), now_s - start_time_s)
                if has_web_page and now_s > start_time_s + 5:
                    token = (directory / "state" / TOKEN_FILE).read_text().strip()
                    poll_web_endpoints(web_port, token)
                time.sleep(0.1 if write_rtsp_frame else 1)
        return stop_and_get_peak_memory_mb(daemon)


def poll_web_endpoints(port: int, token: str) -> None:
    """Sends the daemon one round of the HTTP requests that an open web page and a Prometheus server make."""
    for path in ("api/cameras", "api/camera", "api/live", "api/preview", "metrics"):
        requests.get(f"http://127.0.0.1:{port}/{path}?name=bench", headers={"Authorization": f"Bearer {token}"})


def main() -> None:
    """Prints the peak memory of a process that only imports the libraries, and then of the daemon for each frame size
    and frame source, with or without its web page.
    """
    baseline_process = subprocess.Popen([sys.executable, "-c", IMPORT_ONLY_SCRIPT])
    time.sleep(5)
    print(f"Python with the libraries alone: {stop_and_get_peak_memory_mb(baseline_process):.0f} MB")
    cases = [(FRAME_SIZE_PX, "vapix", False), (FRAME_SIZE_PX, "vapix", True), (LARGE_FRAME_SIZE_PX, "vapix", True)]
    cases += [(FRAME_SIZE_PX, source, True) for source in ("onvif", *sys.argv[1:])]
    for size_px, source, has_web_page in cases:
        with tempfile.TemporaryDirectory() as directory:
            peak_memory_mb = measure_daemon_memory_mb(size_px, Path(directory), source, has_web_page=has_web_page)
            width, height = size_px
            page_label = "with the page" if has_web_page else "without the page"
            print(f"{width}x{height} over {source}, {page_label}: {peak_memory_mb:.0f} MB")


if __name__ == "__main__":
    main()
