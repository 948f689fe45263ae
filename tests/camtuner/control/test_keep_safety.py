"""Tests which settings `list_keep_hazards` refuses as a permanent baseline."""

import pytest

from camtuner.control.keep_safety import list_keep_hazards, list_untested_conditions
from camtuner.control.memory import LightingMemory, SceneSample
from camtuner.core.controls.formatting import format_values
from camtuner.core.events import ReasonCode
from camtuner.scene.device_model import DeviceModel
from tests.lighting_records import BASELINE, STATISTICS, create_record, create_trial
from tests.support import create_camera_config

DARK_STATISTICS = STATISTICS._replace(level=30)


def list_hazards(changes, *records, baseline=BASELINE, scales=None):
    """Returns the hazards of keeping `baseline` with `changes`, given the lighting `records`."""
    memory = LightingMemory(records=list(records))
    return list_keep_hazards(memory, baseline | changes, baseline, create_camera_config(), DeviceModel(), scales or {})


@pytest.mark.parametrize(
    ("action", "failed_changes", "kept_changes"),
    [
        ("shutter 1/30", {"shutter": "1/30 s"}, {"shutter": "1/60 s"}),
        ("gain up", {"gain": 80}, {"gain": 80}),
        ("exposure up", {"exposure": 70}, {"exposure": 90}),
        ("wdr on", {"wdr": "on"}, {"wdr": "on", "shutter": "1/10 s"}),
        ("defog on", {"defog": "on"}, {"defog": "on"}),
        ("adjustment", {"colour": 20}, {"colour": 10}),
    ],
)
def test_value_at_or_beyond_failed_trial_is_hazard(action, failed_changes, kept_changes):
    trial = create_trial(action, failed_changes, failure=ReasonCode.CONSTRAINT_VIOLATION)
    (hazard,) = list_hazards(kept_changes, create_record("night", trial), create_record("night", trial))
    assert hazard.startswith(f"At night, a trial of {format_values(failed_changes)} was undone")


@pytest.mark.parametrize(
    "trial",
    [
        create_trial("shutter 1/60", {"shutter": "1/60 s"}, failure=ReasonCode.CONSTRAINT_VIOLATION),
        create_trial("shutter 1/20", {"shutter": "1/20 s"}, failure=ReasonCode.FLICKER),
        create_trial("shutter 1/25", {"shutter": "1/25 s"}, 1, failure=ReasonCode.LOSS),
        create_trial("shutter 1/25", {"shutter": "1/25 s"}, failure=ReasonCode.NO_EFFECT),
    ],
    ids=["shorter limit", "flicker at another time", "small gain", "no effect"],
)
def test_inapplicable_failure_is_no_hazard(trial):
    assert list_hazards({"shutter": "1/25 s"}, create_record("night", trial)) == []


def test_measured_loss_is_hazard():
    record = create_record("night", create_trial("wdr on", {"wdr": "on"}, -12, failure=ReasonCode.LOSS))
    (hazard,) = list_hazards({"wdr": "on"}, record)
    assert hazard.endswith("was undone because it lost an estimated 12 points.")


def test_clipped_sample_is_hazard():
    sample = SceneSample(BASELINE | {"exposure": 80}, STATISTICS._replace(highlights=0.2))
    hazards = list_hazards({"exposure": 80}, create_record("normal", samples=[sample]))
    assert hazards == ["In normal light, the tuning clips 20% more of the image."]


def test_dark_sample_under_longer_limit_is_hazard():
    sample = SceneSample(BASELINE | {"shutter": "1/30 s"}, DARK_STATISTICS)
    (hazard,) = list_hazards({"shutter": "1/60 s"}, create_record("night", samples=[sample]))
    assert "shutter 1/60 s exceeds a cap" in hazard


def test_brightened_limit_is_no_hazard():
    changes = {"shutter": "1/30 s", "brightness": 56}
    limit_trial = create_trial("shutter 1/30", {"shutter": "1/30 s"}, 10, DARK_STATISTICS)
    assert list_hazards(changes, create_record("night", limit_trial, create_trial("brightening", changes, 10))) == []


def test_image_controls_are_predicted_without_sample():
    record = create_record("backlight", statistics=STATISTICS._replace(spread=80))
    hazard = list_hazards({"contrast": 100}, record)[0]
    assert hazard.startswith("In backlight, the tuning is predicted to clip")


def test_unseen_daylight_is_checked_on_camera_scale():
    assert "in daylight" in list_hazards({"brightness": 100, "contrast": 100})[0]
    wide_scales = dict.fromkeys(("brightness", "contrast"), (0, 255))
    wide_baseline = BASELINE | {"brightness": 128, "contrast": 128}
    assert list_hazards({"brightness": 135}, baseline=wide_baseline, scales=wide_scales) == []


def test_evidence_outlasts_keep_but_excludes_other_profile():
    failed_trial = create_trial("wdr on", {"wdr": "on"}, failure=ReasonCode.CONSTRAINT_VIOLATION)
    kept_trial = create_trial("shutter 1/30", {"shutter": "1/30 s"}, 10)
    record = create_record("night", failed_trial, kept_trial)
    assert len(list_hazards({"wdr": "on"}, record, baseline=kept_trial.settings)) == 1
    assert list_hazards({"wdr": "on"}, record, baseline=BASELINE | {"gain": 20}) == []


def test_condition_without_sample_is_untested():
    trial = create_trial("wdr on", {"wdr": "on"}, 10)
    memory = LightingMemory(records=[create_record("backlight", trial), create_record("night")])
    assert list_untested_conditions(memory, trial.settings, BASELINE) == ["night"]
