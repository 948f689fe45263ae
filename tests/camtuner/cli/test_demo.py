"""Tests of `camtuner demo`. The web page's tests also run the demo."""

import re
import subprocess
import sys

import cv2
import numpy as np

from camtuner.core.imaging.images import to_grey
from tests.support import run_camtuner

DEMO_UNTIL_HOLDING_SCRIPT = """
import os, signal, threading
from camtuner.cli.main import main
from camtuner.daemon import process
from camtuner.tools.demo import Demo

holding_event = threading.Event()
run_daemon = process.run_daemon
render_comparison = Demo._render_comparison

def run_without_deadline(config_path, listener, announce, duration_s):
    def record_entry(entry):
        listener(entry)
        if entry.event.kind == "holding":
            holding_event.set()

    run_daemon(config_path, record_entry, announce)

def render_when_holding(demo, weather_name):
    holding_event.wait()
    image = render_comparison(demo, weather_name)
    os.kill(os.getpid(), signal.SIGTERM)
    return image

process.run_daemon = run_without_deadline
Demo._render_comparison = render_when_holding
main()
"""
"""Runs the demo until the `holding` event instead of a deadline, because tuning progress depends on the CPU load."""


def test_demo_ends_at_duration(tmp_path):
    """`demo --duration 1` exits with status 0 and writes `before-after.png`."""
    assert run_camtuner("demo", "--duration", 1, cwd=tmp_path).returncode == 0
    assert (tmp_path / "camtuner-demo/before-after.png").exists()


def test_demo_image_shows_clearer_scene(tmp_path, static_footage):
    """The demo keeps a change, and the tuned half of its comparison image has over 1.5 times the contrast."""
    options = ["--duration", "0.1", "--footage", static_footage.path, "--analytics", "car"]
    command = [sys.executable, "-c", DEMO_UNTIL_HOLDING_SCRIPT, "demo", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    assert "kept" in result.stdout
    image = to_grey(cv2.imread(str(tmp_path / "camtuner-demo/before-after.png")))
    baseline_region = image[40:290, 10:630]
    tuned_region = image[40:290, 660:1280]
    assert tuned_region.std() > 1.5 * baseline_region.std()
    assert tuned_region.mean() > 60


def test_demo_night_image_shows_sharper_pedestrians(tmp_path):
    """At night the default demo keeps a shorter shutter limit, which reduces the pedestrians' motion blur."""
    command = [sys.executable, "-c", DEMO_UNTIL_HOLDING_SCRIPT, "demo", "--duration", "0.1", "--light", "night"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    assert "write shutter 1/6 to" in result.stdout
    assert re.search(r"kept.*including motion blur", result.stdout)
    image = cv2.imread(str(tmp_path / "camtuner-demo/before-after.png"))
    baseline_image, tuned_image = np.hsplit(image, 2)
    assert measure_colour_edge_strength(tuned_image) > 1.5 * measure_colour_edge_strength(baseline_image)


def measure_colour_edge_strength(image):
    """Returns the mean of the 200 largest horizontal gradients of green against red, which are the jackets' edges."""
    _, green, red = cv2.split(image.astype(np.float32))
    gradients = np.abs(cv2.Sobel(green - red, cv2.CV_32F, 1, 0))
    return np.sort(gradients, axis=None)[-200:].mean()
