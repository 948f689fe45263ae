"""Helpers that synchronise a test with a real daemon."""

import json
import threading
from contextlib import closing
from unittest.mock import patch

from camtuner.core.events import EventKind
from camtuner.store import Store
from tests.support import run_camtuner, start_camtuner, wait_until


def read_until(process, text):
    """Reads the output of `process` until a line contains `text`, and returns that line. Fails on a traceback or if the
    output ends first. Unlike polling `camtuner status`, it uses no CPU.
    """
    for line in process.stdout:
        assert "Traceback" not in line
        if text in line:
            return line
    raise AssertionError(f"The process ended without printing {text!r}.")


def run_json(*arguments):
    """Runs the CLI with `arguments` and `--json`, and returns the parsed output."""
    return json.loads(run_camtuner(*arguments, "--json").stdout)


def get_camera_status(config_arguments):
    """Returns the first camera's entry in the output of `camtuner status --json`."""
    return run_json("status", *config_arguments)["cameras"][0]


def kill_after_first_kept_change(virtual_camera, state_directory, *options):
    """Runs `camtuner run` with `options`, and kills it after its first `KEPT` event.

    Frame capture blocks from that event until the kill, so the daemon cannot make a second change.
    """
    original_capture = virtual_camera.capture
    is_capture_blocked = threading.Event()
    is_killed = threading.Event()

    def capture_until_kept():
        """Returns a frame from the virtual camera. Once the journal has a `KEPT` event, it first sets
        `is_capture_blocked` and blocks until the daemon has been killed.
        """
        with closing(Store(state_directory)) as store:
            event_kinds = [entry.event.kind for entry in store.journal.list_latest_entries(None)]
        if EventKind.KEPT in event_kinds:
            is_capture_blocked.set()
            is_killed.wait()
        return original_capture()

    try:
        with patch.object(virtual_camera, "capture", capture_until_kept), start_camtuner("run", *options):
            wait_until(is_capture_blocked.is_set)
    finally:
        is_killed.set()
