"""The attribution of time to lighting conditions in the timeline."""

import pytest

from camtuner.daemon.timeline_recorder import TimelineRecorder
from camtuner.integrations.report.summary import build_camera_report
from camtuner.store.status import Assessment
from tests.endurance.toy import ToyCamera, estimate_toy_quality
from tests.support import Simulation

START_S = 2e9


@pytest.fixture
def record_phases(store, clock):
    """Returns a function that records phases of (seconds, condition, segment key), and sums seconds by condition."""
    simulation = Simulation(ToyCamera(light="day"), store, clock, estimate_toy_quality)
    simulation.run(1)

    def sum_durations(*phases):
        recorder = TimelineRecorder(store.timeline, "yard")
        now_s = START_S
        for duration_s, condition, segment_key in phases:
            assessment = Assessment(condition, segment_started_at_s=segment_key)
            for _ in range(duration_s // 5):
                recorder.record_poll(now_s, simulation.session.record, assessment, is_failing=False, is_save_due=True)
                now_s += 5
        recorder.extend_open_span(now_s)
        report = build_camera_report("yard", store, 0)
        return {totals.condition: totals.summary.monitored_s for totals in report.conditions}

    return sum_durations


def test_short_condition_keeps_its_own_row(record_phases):
    durations_s = record_phases((60, "night", 1), (20, "glare", 2), (60, "night", 3))
    assert durations_s == {"night": 120, "glare": 20}


def test_identification_time_belongs_to_new_condition(record_phases):
    durations_s = record_phases((60, "normal", 1), (15, None, None), (60, "fog", 2))
    assert durations_s == {"normal": 60, "fog": 75}


def test_long_unidentified_period_stays_unknown(record_phases):
    durations_s = record_phases((60, "normal", 1), (600, None, None), (60, "fog", 2))
    assert durations_s == {"normal": 60, None: 600, "fog": 60}


def test_corrected_condition_applies_to_its_segment_only(record_phases):
    durations_s = record_phases((100, "normal", 1), (200, "normal", 2), (60, "night", 2))
    assert durations_s == {"normal": 100, "night": 260}
