"""Tests of `camtuner vc`, the virtual camera's commands, which run as real processes."""

import re
import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import requests
from typer.testing import CliRunner

from camtuner.cli.main import create_cli_app
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.jpeg import decode_jpeg
from tests.broker import NatsServer
from tests.daemons import read_until
from tests.support import run_camtuner, start_camtuner, wait_until
from tests.videos import create_flat_image, write_video
from virtual_camera.day.profile import read_profile


@contextmanager
def serve_virtual_camera(footage_path, *options):
    """Runs `camtuner vc serve` on a free port, and yields the process and the camera's URL."""
    with start_camtuner("vc", "serve", "--footage", footage_path, "--port", 0, *options) as process:
        url = re.search(r"http://\S+", process.stdout.readline())[0]
        yield process, url


def fetch_snapshot(camera_url):
    """Returns the virtual camera's current image, decoded from its VAPIX snapshot."""
    return decode_jpeg(requests.get(f"{camera_url}/axis-cgi/jpg/image.cgi", timeout=30).content)


def update_scene(camera_url, **changes):
    """Asks the virtual camera to change its `weather` or `time`, and returns the HTTP response."""
    return requests.put(f"{camera_url}/vc/scene", json=changes, timeout=30)


def test_scene_api_changes_weather_and_time_at_runtime(day_directory, day_profile_path):
    noon_image_path = min(day_directory.iterdir())
    with serve_virtual_camera(noon_image_path, "--profile", day_profile_path, "--time", "10:07 PM") as (_, url):
        night_image = fetch_snapshot(url)
        assert update_scene(url, time="12:07").json() == {"weather": "clear", "time": "12:07"}
        noon_image = fetch_snapshot(url)
        assert update_scene(url, weather="Fog").json() == {"weather": "fog", "time": "12:07"}
        foggy_image = fetch_snapshot(url)
        assert night_image.mean() < noon_image.mean() / 3
        assert foggy_image.std() < noon_image.std() / 2
        assert update_scene(url, weather="clear", time="25:00").status_code == 400
        assert update_scene(url, time=None).json() == {"weather": "fog", "time": None}


def test_subject_speed_draws_moving_pedestrians(tmp_path):
    """With `--subject-speed`, two snapshots of a uniform still image that are 0.2 s apart differ."""
    cv2.imwrite(str(tmp_path / "a.png"), np.full((180, 320, 3), 128, np.uint8))
    with serve_virtual_camera(tmp_path, "--subject-speed", 2) as (_, url):
        first_image = fetch_snapshot(url)
        time.sleep(0.2)
        second_image = fetch_snapshot(url)
        assert cv2.absdiff(first_image, second_image).max() > 50


@pytest.mark.parametrize("speed", ["0", "nan", "21"])
def test_serve_rejects_invalid_subject_speed(tmp_path, speed):
    result = run_camtuner("vc", "serve", "--footage", tmp_path, "--subject-speed", speed)
    assert result.returncode == 2
    assert "--subject-speed" in result.stderr


def test_plates_are_served_without_footage():
    """Under infrared light at 1/2000 s, the street is dark and only a passing vehicle has bright pixels."""
    with start_camtuner("vc", "serve", "--plates", "--region", "UK", "--weather", "infrared", "--port", 0) as process:
        url = re.search(r"http://\S+", process.stdout.readline())[0]
        update = {"action": "update", "ImageSource.I0.Sensor.MaxExposureTime": 500}
        assert requests.get(f"{url}/axis-cgi/param.cgi", params=update, timeout=30).text.strip() == "OK"

        def has_bright_vehicle():
            """Returns whether a new snapshot is dark apart from a bright region."""
            image = fetch_snapshot(url)
            return np.median(image) < 40 and np.count_nonzero(image > 180) > 1000

        wait_until(has_bright_vehicle)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "nothing to serve"),
        (("--plates", "--faces", "faces"), "not both"),
        (("--plates", "--region", "mars"), "Choose from: eu"),
        (("--faces", "no-such-directory"), "a directory for each person"),
        (("--region", "eu"), "Add --plates"),
        (("--plates", "--subject-size", "5000"), "from 8 to 390 pixels"),
        (("--plates", "--subject-speed", "201"), "at most 200"),
        (("--plates", "--profile", "day.profile"), "need a sensor"),
        (("--subject-size", "50"), "Add --plates or --faces"),
    ],
)
def test_serve_rejects_invalid_traffic_options(arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        CliRunner().invoke(create_cli_app("vc"), ["vc", "serve", "--port", "0", *arguments], catch_exceptions=False)


def test_serve_rejects_unreadable_face(tmp_path):
    for identity in ("anna", "ben"):
        (tmp_path / identity).mkdir()
        (tmp_path / identity / "1.jpg").write_text("text")
    arguments = ["vc", "serve", "--port", "0", "--faces", str(tmp_path)]
    with pytest.raises(InvalidInputError, match=r"1\.jpg cannot be read"):
        CliRunner().invoke(create_cli_app("vc"), arguments, catch_exceptions=False)


def test_serve_publishes_bson_at_footage_rate_across_broker_restart(tmp_path, broker):
    # The video has 10 frames, and each one's grey level is 25 times its index.
    video_path = write_video(tmp_path / "a.mp4", map(create_flat_image, range(0, 250, 25)), rate=5)
    with serve_virtual_camera(video_path, "--nats", broker.url, "--subject", "gate") as (process, _):
        messages = broker.receive("gate", 6)
        for message in messages:
            assert message.keys() == {"frame_number", "frame", "timestamp"}
        frame_numbers = [message["frame_number"] for message in messages]
        assert frame_numbers == sorted(set(frame_numbers))
        video_frame_indices = [round(decode_jpeg(message["frame"]).mean() / 25) for message in messages]
        assert video_frame_indices == [frame_number % 10 for frame_number in frame_numbers]
        elapsed_s = messages[-1]["timestamp"] - messages[0]["timestamp"]
        elapsed_frame_count = frame_numbers[-1] - frame_numbers[0]
        assert elapsed_s > (elapsed_frame_count - 2) / 5

        with broker.simulate_outage():
            read_until(process, "when it is back")
        assert broker.receive("gate", 1)[0]["frame_number"] > frame_numbers[-1]
        process.terminate()
        assert process.wait(30) == 0


def test_serve_downscales_frame_above_broker_payload_limit(tmp_path):
    broker_config_path = tmp_path / "nats.conf"
    broker_config_path.write_text("max_payload: 50000")
    cv2.imwrite(str(tmp_path / "a.png"), np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8))
    with NatsServer("--config", broker_config_path) as broker, serve_virtual_camera(tmp_path, "--nats", broker.url):
        (message,) = broker.receive("camtuner.frames", 1)
        assert decode_jpeg(message["frame"]).shape == (200, 200, 3)


def test_daemon_tunes_from_nats_across_broker_restart(tmp_path, broker, write_config, street_image):
    """The daemon reports the outage, keeps a change afterwards, and restores the baseline at shutdown."""
    video_path = write_video(tmp_path / "street.mp4", [street_image] * 10)
    with serve_virtual_camera(video_path, "--nats", broker.url, "--subject", "gate") as (_, url):
        config_options = write_config(url=url, nats={"url": broker.url, "subject": "gate"}, settle_s=0.5)
        with start_camtuner("run", *config_options) as daemon:
            read_until(daemon, "saved")
            with broker.simulate_outage():
                read_until(daemon, "No NATS server answers")
                update_scene(url, weather="fog")
            read_until(daemon, "kept")
            daemon.terminate()
            assert daemon.wait(30) == 0
        response = requests.get(f"{url}/axis-cgi/param.cgi?action=list&group=ImageSource.I0", timeout=30)
        baseline_values = ["50"] * 4 + ["166667", "100", "50", "off", "off", "50"]
        assert re.findall(r"=(\w+)", response.text) == baseline_values


def test_profile_reports_time_lapse_gaps_and_refuses_overwrite(tmp_path):
    video_path = write_video(tmp_path / "lapse.mkv", map(create_flat_image, (40, 160)))
    profile_path = tmp_path / "day"
    command = ("vc", "profile", "--footage", video_path, "--output", profile_path)
    assert "Add --start" in run_camtuner(*command).stderr
    output = run_camtuner(*command, "--start", "6am", "--hours", 12).stdout
    assert "2 of 96" in output
    assert "Nothing for 17.75 h from 12:15" in output
    measured_slot_indices = np.flatnonzero(read_profile(profile_path).frames).tolist()
    assert measured_slot_indices == [24, 48]
    assert cv2.imread(str(tmp_path / "day.png")).std() > 0
    assert "exists already" in run_camtuner(*command, "--start", "6am").stderr


def test_profile_of_live_camera_preserves_settings(tmp_path, write_config, foggy_camera):
    """`vc profile` records into a directory with mode 0700, and a second run reuses the recorded frame."""
    baseline_settings = foggy_camera.settings
    recording_directory = tmp_path / "recorded"
    command = ("vc", "profile", *write_config(), "--footage", recording_directory, "--hours", 0.0003)
    assert "1 of 96" in run_camtuner(*command, "--output", tmp_path / "day").stdout
    assert "from 1 frames" in run_camtuner(*command, "--output", tmp_path / "again").stdout
    assert foggy_camera.settings == baseline_settings
    assert recording_directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--time", "18:00"], "needs a profile"),
        (["--weather", "snow"], "Choose from"),
        (["--profile", __file__], "not a whole profile"),
        (["--nats", "http://127.0.0.1"], "should look like nats://"),
        (["--nats", "nats://me:hunter2@127.0.0.1"], "must not hold a login"),
        (["--subject", "frames.*"], "words joined by dots"),
    ],
)
def test_serve_rejects_invalid_options_with_single_line_error(day_directory, options, expected_message):
    result = run_camtuner("vc", "serve", "--footage", day_directory, "--port", 0, *options)
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert expected_message in result.stderr
    assert "hunter2" not in result.stderr
