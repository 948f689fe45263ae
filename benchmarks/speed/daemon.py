"""Times the commands, HTTP requests and MQTT commands that set up or control a running daemon."""

import json
import queue
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import requests
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.fleet import FRAME_SIZE_PX, CachingCamera
from benchmarks.speed.records import WRITES_PER_DAY, write_synthetic_history
from benchmarks.speed.timing import (
    CAMTUNER_COMMAND,
    Row,
    Timer,
    Workspace,
    create_command_row,
    create_if_missing,
    measure_median_duration_s,
    run_camtuner,
)
from camtuner.core.events import EventKind
from camtuner.core.http_server import find_free_port, serve_wsgi
from camtuner.integrations.web.history import MAX_DAY_COUNT
from camtuner.store import Store

HISTORY_CAMERA_NAME = "0"
"""The camera that the requests name. It has a synthetic history of the longest period that the page shows."""
FOGGY_CAMERA_NAME = "1"
"""The only camera that the daemon tunes, so that `keep` and `recommend` have settings to work on."""
TUNING_TIMEOUT_S = 300
HTTP_REQUESTS = {
    "api-cameras": ("GET", "api/cameras"),
    "api-camera": ("GET", "api/camera"),
    "api-history": ("GET", "api/history"),
    "api-report": ("GET", "api/report"),
    "metrics": ("GET", "metrics"),
    "api-pause": ("POST", "api/pause"),
}
"""The method and the path of each HTTP row, by name."""


@contextmanager
def run_in_background(*command: object) -> Iterator[None]:
    """Starts `command` in a subprocess, and terminates it when the context exits."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def iter_http_rows(session: requests.Session, web_port: int, input_description: str) -> Iterator[Row]:
    """Yields the row of each of `HTTP_REQUESTS` to the daemon on `web_port`, against a request for a static file."""

    def measure_request_latency_s(method: str, path: str) -> float:
        """Returns the median latency of an HTTP request for `path`."""
        url = f"http://127.0.0.1:{web_port}/{path}?name={HISTORY_CAMERA_NAME}"
        return measure_median_duration_s(lambda: session.request(method, url).raise_for_status())

    baseline = Timer("a fixed file", partial(measure_request_latency_s, "GET", "icon.svg"))
    for name, request in HTTP_REQUESTS.items():
        yield Row(name, Timer(input_description, partial(measure_request_latency_s, *request)), baseline)


def measure_mqtt_latency_s(broker_port: int, topic: str, reply_topic: str) -> float:
    """Returns the median time from publishing "pause" to `topic` until a message arrives on `reply_topic`."""
    client = Client(CallbackAPIVersion.VERSION2)
    reply_queue = queue.SimpleQueue[object]()
    client.on_message = lambda *_: reply_queue.put(None)
    client.connect("127.0.0.1", broker_port)
    client.subscribe(reply_topic)
    client.loop_start()

    def publish_and_wait() -> None:
        """Publishes the command, and waits for the next reply."""
        client.publish(topic, "pause")
        reply_queue.get(timeout=30)

    latency_s = measure_median_duration_s(publish_and_wait)
    client.disconnect()
    return latency_s


def wait_until_tuned(state_directory: Path) -> None:
    """Waits until the daemon has kept a trial on the foggy camera. Raises `TimeoutError` after `TUNING_TIMEOUT_S`."""
    deadline_s = time.monotonic() + TUNING_TIMEOUT_S
    with closing(Store(state_directory)) as store:
        while not any(
            entry.event.kind == EventKind.KEPT for entry in store.journal.list_latest_entries(FOGGY_CAMERA_NAME)
        ):
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"The daemon kept no trial within {TUNING_TIMEOUT_S} s.")
            time.sleep(1)


def iter_command_rows(workspace: Workspace, config_path: Path, description: str) -> Iterator[Row]:
    """Yields the rows of the commands that query or control the daemon of `config_path`."""
    config_option = ("-c", config_path)
    camera_options = ("--camera", FOGGY_CAMERA_NAME, *config_option)

    def prepare_keep() -> None:
        """Waits for tuned settings and pauses their camera, because `keep` is refused during a further trial."""
        wait_until_tuned(config_path.with_name("state"))
        run_camtuner("pause", *camera_options)

    yield create_command_row("status", description, ("status", *config_option))
    yield create_command_row("recommend", description, ("recommend", *config_option))
    yield create_command_row("keep", f"1 of {description}", ("keep", "--force", *camera_options), prepare=prepare_keep)
    yield create_command_row("qtable-show", description, ("qtable", "show", *config_option))
    plot_arguments = ("qtable", "plot", "--output", workspace.allocate_path(".png"), *camera_options)
    yield create_command_row("qtable-plot", f"1 of {description}", plot_arguments)

    for group, options, group_description, import_options in (
        ("qtable", camera_options, f"1 of {description}", ("--yes",)),
        ("settings", config_option, description, ()),
    ):
        path = workspace.allocate_path()
        export_arguments = (group, "export", path, *options)
        yield create_command_row(f"{group}-export", group_description, export_arguments)
        import_arguments = (group, "import", path, *options, *import_options)
        export_file = partial(create_if_missing, path, *export_arguments)
        yield create_command_row(f"{group}-import", group_description, import_arguments, prepare=export_file)

    lock_arguments = ("lock", "contrast", *config_option)
    yield create_command_row("lock", description, lock_arguments)
    lock_control = partial(run_camtuner, *lock_arguments)
    yield create_command_row("unlock", description, ("unlock", "contrast", *config_option), prepare=lock_control)
    yield create_command_row("pause", description, ("pause", *config_option))
    pause_tuning = partial(run_camtuner, "pause", *config_option)
    yield create_command_row("resume", description, ("resume", *config_option), prepare=pause_tuning)
    yield create_command_row("restore", description, ("restore", *config_option))


def iter_daemon_rows(workspace: Workspace, scale: int) -> Iterator[Row]:
    """Starts `6 * scale` virtual cameras, an MQTT broker and a daemon, and yields the rows that use them."""
    directory = workspace.create_directory()
    config_path = directory / "c.yaml"
    camera_count = 6 * scale
    description = f"{camera_count} cameras"
    web_port = find_free_port()
    broker_port = find_free_port()
    cameras = [CachingCamera(FRAME_SIZE_PX) for _ in range(camera_count)]
    cameras[int(FOGGY_CAMERA_NAME)].weather = "fog"
    with ExitStack() as stack:
        camera_ports = [stack.enter_context(serve_wsgi(camera.app)) for camera in cameras]
        camera_urls = [f"http://127.0.0.1:{port}" for port in camera_ports]
        config = {
            "state_dir": "state",
            "listen": web_port,
            "mqtt": {"url": f"127.0.0.1:{broker_port}"},
            "cameras": [{"name": str(index), "url": url} for index, url in enumerate(camera_urls)],
        }
        config_path.write_text(json.dumps(config))
        stack.enter_context(run_in_background(shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-p", broker_port))

        init_arguments = ("init", camera_urls[0], "--no-input", "-c", workspace.allocate_path(".yaml"))
        yield create_command_row("init", "1 camera", init_arguments)
        yield create_command_row("check", description, ("check", "-c", config_path))

        write_synthetic_history(directory / "state", HISTORY_CAMERA_NAME, MAX_DAY_COUNT * WRITES_PER_DAY)
        stack.enter_context(run_in_background(*CAMTUNER_COMMAND, "run", "-c", config_path))
        time.sleep(20 + 2 * scale)  # Waits until every camera has completed its first search.
        yield from iter_command_rows(workspace, config_path, description)

        session = stack.enter_context(requests.Session())
        token = (directory / "state/page.token").read_text().strip()
        session.headers["Authorization"] = f"Bearer {token}"
        yield from iter_http_rows(session, web_port, description)

        topic_prefix = f"camtuner/{HISTORY_CAMERA_NAME}"
        measure_pause_s = partial(
            measure_mqtt_latency_s, broker_port, f"{topic_prefix}/command", f"{topic_prefix}/result"
        )
        echo_baseline = Timer("the broker's echo", partial(measure_mqtt_latency_s, broker_port, "echo", "echo"))
        yield Row("mqtt-pause", Timer(description, measure_pause_s), echo_baseline)
