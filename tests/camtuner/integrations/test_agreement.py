"""The page, `status`, MQTT and the report give the same figures through a simulated day and night."""

import json
import time
from statistics import fmean
from typing import NamedTuple

import pytest
import yaml

from camtuner.cli.status import show_status
from camtuner.config.servers import MqttConfig
from camtuner.core.events import EventKind, ReasonCode
from camtuner.core.times import DAY_S
from camtuner.integrations.camera_view import create_camera_views
from camtuner.integrations.live_status import LiveStatus
from camtuner.integrations.mqtt.messages import Topics, create_retained_messages
from camtuner.integrations.report.summary import build_camera_report, describe_period
from tests.sensors import SensorCamera, create_night_weather, start_tuning
from virtual_camera.imaging.weather import WEATHERS

ESTIMATE_KEYS = ("estimated_gain_points", "estimated_gain_interval_points", "video_size_ratio")
SHARED_KEYS = ("headline", "state", "condition", "settings", "owner", *ESTIMATE_KEYS)
TRIAL_CODES = (ReasonCode.EXPOSURE_TRIAL, ReasonCode.EXPECTED_GAIN, ReasonCode.PROBE)
POLL_INTERVAL_S = 5


class Sample(NamedTuple):
    """What the page showed after one poll, and the Unix time of that poll."""

    page_fields: dict
    at_s: float


@pytest.fixture
def run_phase(street_image, store, clock, tmp_path, capsys):
    """Returns a function that polls a camera in a given weather, compares every output after each poll, and returns
    the samples. The state directory is locked meanwhile, so `status` finds a running daemon.
    """
    clock.now_s = time.time() - DAY_S
    camera = SensorCamera(street_image, clock, WEATHERS["clear"])
    simulation = start_tuning(camera, store, caps={"recent_light_s": 0})
    config_path = tmp_path / "camtuner.yaml"
    config_path.write_text(
        yaml.safe_dump({"state_dir": "state", "cameras": [{"name": "gate", "url": "http://127.0.0.1:9"}]})
    )
    topics = Topics(MqttConfig(url="mqtt://127.0.0.1:9"))

    def compare_outputs():
        live_status = LiveStatus(simulation.config, POLL_INTERVAL_S, simulation.session.record)
        (view,) = create_camera_views([live_status], store)
        page_fields = json.loads(json.dumps(view.get_summary()))
        mqtt_fields = json.loads(create_retained_messages(view, topics, None)["camtuner/gate/state"])
        capsys.readouterr()
        show_status(config_path, as_json=True)
        (status_fields,) = json.loads(capsys.readouterr().out)["cameras"]
        span_fields = json.loads(json.dumps(store.timeline.list_spans("gate", 0)[-1].estimate.serialize_fields()))
        for key in SHARED_KEYS:
            assert status_fields[key] == page_fields[key]
            assert mqtt_fields[key] == page_fields[key]
        for key in ESTIMATE_KEYS:
            assert span_fields[key] == page_fields[key]

        last_event = [entry.event for entry in simulation.entries if entry.event.kind != EventKind.READ_BACK][-1]
        is_trial_running = last_event.kind == EventKind.WRITE and last_event.code in TRIAL_CODES
        assert (page_fields["label"] == "Trying a change") == is_trial_running
        if page_fields["estimated_gain_points"] is None:
            assert "Estimated" not in page_fields["headline"]
        return page_fields

    def run_polls(weather, poll_count, interval_s=POLL_INTERVAL_S):
        camera.weather = weather
        samples = []
        for _ in range(poll_count):
            delay_s = simulation.session.run_poll(interval_s)
            samples.append(Sample(compare_outputs(), store.load_status("gate").at_s))
            clock.sleep(delay_s)
        return samples

    run_polls.simulation = simulation
    with store.directory.try_lock():
        yield run_polls


def test_outputs_agree_through_night_and_day(run_phase, store, clock):
    samples = run_phase(create_night_weather(1), 30)
    samples += run_phase(WEATHERS["clear"], 20)
    run_phase.simulation.stop()

    end_times_s = [*(sample.at_s for sample in samples[1:]), clock.now()]
    tuned_s = 0
    durations_s = []
    gains_points = []
    for (page_fields, start_s), end_s in zip(samples, end_times_s, strict=True):
        if page_fields["tuned"]:
            tuned_s += end_s - start_s
        if page_fields["tuned"] and page_fields["estimated_gain_points"] is not None:
            durations_s.append(end_s - start_s)
            gains_points.append(page_fields["estimated_gain_points"])
    summary = build_camera_report("gate", store, 0).summary
    assert summary.estimate.gain_points > 1
    assert summary.estimate.gain_points == pytest.approx(fmean(gains_points, durations_s), abs=0.06)
    assert summary.evaluated_s == pytest.approx(sum(durations_s), abs=0.01)
    assert summary.tuned_s == pytest.approx(tuned_s, abs=0.01)


def test_limit_set_by_day_gives_unknown_night(run_phase, store):
    """Auto-exposure hides this night, so the gain of 0 from the daytime trial must expire."""
    run_phase(WEATHERS["clear"], 20)
    night_samples = run_phase(create_night_weather(1 / 20), 24, interval_s=300)
    run_phase.simulation.stop()

    assert "The gain is unknown: the shutter" in night_samples[-1].page_fields["headline"]
    report = build_camera_report("gate", store, 0)
    assert report.answer.split(". ")[1].startswith("The gain is unknown for")
    assert describe_period([report], 0).startswith("Recorded from")
    assert "1970" not in describe_period([report], 0)
