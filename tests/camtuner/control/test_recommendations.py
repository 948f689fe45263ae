"""Tests the recommendations that are derived from the lighting memory, and the predictions of observe mode."""

import json

import pytest

from camtuner.control.memory import LightingMemory
from camtuner.control.recommendations import Basis, list_recommendations
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.events import ReasonCode
from camtuner.daemon.device_state import load_memory
from camtuner.scene.reward import SubjectReward
from camtuner.scene.subjects.estimate import SubjectEstimate
from tests.lighting_records import BASELINE, STATISTICS, create_record, create_trial
from tests.sensors import create_night_weather
from virtual_camera.imaging.weather import WEATHERS

SHUTTER_TRIAL = create_trial("shutter 1/30", {"shutter": "1/30 s"}, 14, video_size_ratio=1.6)


def get_recommendation(*records, baseline=BASELINE, **options):
    """Returns the only recommendation for the lighting `records`. `options` are passed to `list_recommendations`."""
    (recommendation,) = list_recommendations(LightingMemory(records=list(records)), baseline, **options)
    return recommendation


def test_tested_settings_have_estimate_and_evidence():
    failed_trial = create_trial("wdr on", {"shutter": "1/30 s", "wdr": "on"}, failure=ReasonCode.LOSS, time_s=1)
    recommendation = get_recommendation(create_record("night", SHUTTER_TRIAL, failed_trial))
    assert recommendation.changes == {"shutter": "1/30 s"}
    assert recommendation.estimate == (14, (11.4, 16.6), 1.6)
    assert recommendation.evidence.describe_trials() == "2 made, 1 kept, 1 undone"
    assert recommendation.evidence.trials[1].changes == {"wdr": "on"}


@pytest.mark.parametrize(("completed_at_s", "expected_basis"), [(0.0, Basis.BASELINE), (None, Basis.UNFINISHED)])
def test_baseline_is_best_only_after_complete_search(completed_at_s, expected_basis):
    assert get_recommendation(create_record("normal", completed_at_s=completed_at_s)).basis == expected_basis


@pytest.mark.parametrize("is_measured", [True, False])
def test_gain_of_anticipatory_limit_is_unknown(is_measured):
    trial = create_trial("shutter 1/30", {"shutter": "1/30 s"}, has_effect=False, is_measured=is_measured)
    assert get_recommendation(create_record("normal", trial)).estimate.gain_points is None


def test_records_of_one_condition_merge_into_longest():
    dusk_trial = create_trial("shutter 1/60", {"shutter": "1/60 s"}, 30)
    records = [
        create_record("night", dusk_trial, statistics=STATISTICS._replace(level=160)),
        create_record("night", SHUTTER_TRIAL, visit_spans_s=[(0, 30_000)]),
        create_record("night", SHUTTER_TRIAL, visit_spans_s=[(30_000, 31_000)]),
    ]
    recommendation = get_recommendation(*records, time_s=32_000)
    assert recommendation.changes == {"shutter": "1/30 s"}
    assert [alternative.label for alternative in recommendation.alternatives] == ["When it was brighter"]
    assert get_recommendation(*records, time_s=70_000).changes == {"shutter": "1/60 s"}


def test_kept_settings_retain_gain_over_former_baseline():
    new_record = create_record("night", baseline=SHUTTER_TRIAL.settings)
    recommendation = get_recommendation(new_record, create_record("night", SHUTTER_TRIAL), baseline=new_record.baseline)
    assert recommendation.basis == Basis.KEPT
    assert recommendation.changes == {}
    assert recommendation.former_estimate.gain_points == 14


def test_gain_over_changed_baseline_is_unknown():
    recommendation = get_recommendation(create_record("night", SHUTTER_TRIAL), baseline=BASELINE | {"gain": 70})
    assert recommendation.basis == Basis.OUTDATED
    assert recommendation.estimate.gain_points is None


def test_inactive_profile_is_not_outdated():
    record = create_record("night", SHUTTER_TRIAL)
    recommendation = get_recommendation(record, baseline=BASELINE | {"gain": 70}, other_baselines=[BASELINE])
    assert recommendation.basis == Basis.TESTED


def test_speed_is_assumed_under_prior_and_otherwise_measured():
    measured_estimates = {"person": SubjectEstimate.create_lognormal(1.0, 0.17, 0.3)}
    prior_record = create_record("night", speed_ranges=SubjectReward({"person": 1}).speed_ranges)
    measured_record = create_record("night", speed_ranges=SubjectReward({"person": 1}, measured_estimates).speed_ranges)
    assert get_recommendation(prior_record).evidence.describe_speeds().startswith("assumed")
    assert get_recommendation(measured_record).evidence.describe_speeds().startswith("measured")


def test_memory_without_predictions_key_loads():
    fields = json.loads(LightingMemory(records=[create_record("night", SHUTTER_TRIAL)]).model_dump_json())
    del fields["records"][0]["predictions"]
    (record,) = LightingMemory.model_validate_json(json.dumps(fields)).records
    assert record.predictions is None
    assert record.kept_results[-1].settings == SHUTTER_TRIAL.settings


@pytest.mark.usefixtures("fast_subjects")
def test_observe_mode_stores_best_shutter_with_predicted_gain(start_sensor, store):
    camera, simulation = start_sensor({"mode": "observe"})
    camera.weather = create_night_weather(8)
    simulation.run(6)
    memory = load_memory(store, store.list_records()[0])
    recommendation = get_recommendation(*memory.records, baseline=memory.records[0].baseline)
    assert recommendation.statement.startswith("Untested prediction")
    assert parse_shutter_s(recommendation.changes["shutter"]) < 1 / 6
    assert recommendation.estimate.gain_points > 0
    assert recommendation.estimate.video_size_ratio is None
    assert camera.attempted_writes == []


def test_observe_mode_stores_image_prediction(start_sensor, store):
    _, simulation = start_sensor({"mode": "observe"}, weather=WEATHERS["fog"])
    simulation.run(6)
    memory = load_memory(store, store.list_records()[0])
    recommendation = get_recommendation(*memory.records, baseline=memory.records[0].baseline)
    assert recommendation.changes["contrast"] > 50
    assert recommendation.estimate.gain_points > 0
