"""Tests of `camtuner qtable` on policy files and stored policies, without a daemon."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from camtuner.agent.exposure_values import ExposureValues
from camtuner.agent.policy_file import SHIPPED_DIRECTORY, load_shipped_exposure_weights, read_policy
from camtuner.agent.policy_store import PolicyStore, load_initial_policy
from camtuner.agent.typical_lighting import TYPICAL_LIGHTING
from camtuner.cli.qtable import app
from camtuner.cli.qtable_output import PolicySource, format_rounded_shutter, print_source, summarize_source
from camtuner.control.claim import Claim
from camtuner.control.memory import ADJUSTMENT_ACTION, BASELINE_ACTION, LightingMemory, LightingRecord, TrialResult
from camtuner.core.controls.settings import Settings
from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.scene.reward import SubjectReward
from tests.support import create_camera_config

VERSION_1_POLICY_PATH = Path(__file__).parents[1] / "agent/released_ed72abe/fog.policy"
DAYLIGHT = TYPICAL_LIGHTING[0]


def run_qtable(*arguments):
    """Runs `camtuner qtable` in this process, asserts that it succeeds, and returns the result."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result


def get_policy_summary(*arguments):
    """Runs `qtable show --json` with `arguments`, and returns its single policy summary as a dictionary."""
    (summary,) = json.loads(run_qtable("show", *arguments, "--json").stdout)
    return summary


def write_config(directory, **options):
    """Writes a configuration in `directory` for one camera with `options`, and returns the `--config` option.

    No camera is served, because `qtable` never connects to it.
    """
    directory.mkdir(exist_ok=True)
    config = {"state_dir": "state", "cameras": [{"name": "gate", "url": "http://127.0.0.1:9", **options}]}
    (directory / "camtuner.yaml").write_text(yaml.safe_dump(config))
    return "--config", directory / "camtuner.yaml"


@pytest.fixture
def trained_config_options(tmp_path, store):
    """Stores a policy that prefers WDR in daylight, and returns the `--config` option for its camera.

    The policy has learnt from two exposure trials, and from no decisions about the image controls.
    """
    camera_config = create_camera_config(analytics=["car"])
    policy = load_initial_policy(camera_config)
    weights = policy.agent.exposure_weights
    state = DAYLIGHT.create_state(SubjectReward({"car": 1}))
    ExposureValues(weights).add_to_value(state, "wdr on", 20)
    weights.trial_count = 2
    PolicyStore(store, camera_config).save_policy(policy)
    return write_config(tmp_path, analytics=["car"])


@pytest.fixture
def source_with_memory():
    """Returns a policy source whose lighting memory has a baseline, two exposure trials and one image trial."""
    baseline_settings = Settings({"contrast": 50, "shutter": "1/6 s", "wdr": "off"})
    fast_shutter_settings = baseline_settings | {"shutter": "0.0333 s"}
    trial_results = [
        TrialResult(BASELINE_ACTION, baseline_settings, DAYLIGHT.statistics),
        TrialResult("shutter 1/30", fast_shutter_settings, DAYLIGHT.statistics, claim=Claim(12)),
        TrialResult("wdr on", fast_shutter_settings | {"wdr": "on"}, DAYLIGHT.statistics, failure=ReasonCode.LOSS),
        TrialResult(ADJUSTMENT_ACTION, fast_shutter_settings | {"contrast": 70}, DAYLIGHT.statistics, claim=Claim(15)),
    ]
    memory = LightingMemory(records=[LightingRecord(trial_results, "night")])
    return PolicySource("gate", load_initial_policy(create_camera_config()), memory=memory)


def test_show_lists_first_exposure_trials_of_file():
    """For the shipped person policy, `qtable show` prints the shutter limit to try first at night, and a brightness
    change.
    """
    output = run_qtable("show", SHIPPED_DIRECTORY / "person.policy").stdout
    night_row = next(line for line in output.splitlines() if line.startswith("lit night"))
    assert night_row.split()[2:9] == ["1/6", "s", "shutter", "1/30", "shutter", "1/30:", "+8.6,"]
    assert "brightness 50% to 70%" in output


def test_show_json_lists_first_exposure_trials_of_new_camera(tmp_path):
    summary = get_policy_summary(*write_config(tmp_path))
    trials = {(trial["description"], trial["shutter_limit"]): trial for trial in summary["exposure_first_trials"]}
    assert summary.keys() >= {"source", "policy", "analytic", "pretrained_scenes", "lights", "exposure"}
    assert summary["exposure_pretrained_scenes"] == 1200
    assert trials["daylight", "1/30 s"]["action"] is None
    assert trials["fog", "1/30 s"]["action"] == "defog on"
    assert trials["lit night", "1/6 s"]["values"]["shutter 1/30"] == 8.6


@pytest.mark.parametrize(
    ("analytic", "expected_metric"),
    [("face", "average precision"), ("plate", "read rate"), ("person+plate", "average precision and read rate")],
)
def test_show_names_metric_of_analytic(capsys, analytic, expected_metric):
    print_source(PolicySource("gate", replace(read_policy(VERSION_1_POLICY_PATH), analytic=analytic)))
    assert f"in points of {expected_metric};" in capsys.readouterr().out


def test_show_omits_actions_of_locked_controls(tmp_path):
    assert "shutter 1/" not in run_qtable("show", *write_config(tmp_path, locked=["shutter"])).stdout


def test_show_omits_exposure_for_paper_policy(tmp_path):
    config_options = write_config(tmp_path, policy="paper", writes_per_day=1000)
    assert "Exposure" not in run_qtable("show", *config_options).stdout
    assert get_policy_summary(*config_options)["exposure_first_trials"] == []


def test_show_lists_recorded_exposure_and_image_trials(source_with_memory, capsys):
    print_source(source_with_memory)
    output = capsys.readouterr().out
    assert "contrast 70, shutter 1/30 s" in output
    assert "3 (undone 1)" in output
    assert "Tries first" not in output


def test_json_exposure_key_excludes_image_trials(source_with_memory):
    summary = summarize_source(source_with_memory)
    (exposure_record,) = summary["exposure"]
    (lighting_record,) = summary["lighting_memory"]
    assert exposure_record["preferred"].keys() == {"shutter"}
    assert exposure_record["gain_points"] == 12
    assert len(exposure_record["trials"]) == 2
    assert lighting_record["preferred"].keys() == {"contrast", "shutter"}
    assert lighting_record["gain_points"] == 15


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("1/30 s", "1/30 s"),
        ("0.0333 s", "1/30 s"),
        ("0.1668 s (5 frames)", "1/6 s (5 frames)"),
        ("0.4 s", "0.4 s"),
        ("2 s", "2 s"),
        ("0 s", "0 s"),
    ],
)
def test_shutter_time_is_formatted_as_fraction(value, expected):
    assert format_rounded_shutter(value) == expected


def test_export_and_import_preserve_exposure_weights(trained_config_options, tmp_path):
    other_config_options = write_config(tmp_path / "other", analytics=["car"])
    assert get_policy_summary(*other_config_options)["exposure_first_trials"][0]["action"] != "wdr on"
    run_qtable("export", tmp_path / "gate.policy", *trained_config_options)
    run_qtable("import", tmp_path / "gate.policy", *other_config_options)
    summary = get_policy_summary(*other_config_options)
    assert summary["exposure_trials"] == 2
    assert summary["exposure_first_trials"][0]["action"] == "wdr on"
    assert summary == get_policy_summary(*trained_config_options)


def test_export_refuses_policy_without_experience(tmp_path):
    with pytest.raises(CamtunerError, match="nothing to export"):
        run_qtable("export", tmp_path / "gate.policy", *write_config(tmp_path, analytics=["car"]))


def test_import_warns_of_lost_exposure_trials(trained_config_options):
    result = run_qtable("import", SHIPPED_DIRECTORY / "car.policy", *trained_config_options)
    assert "gate has learnt from 0 decisions and 2 exposure trials on its camera" in result.stderr


def test_import_of_version_1_uses_camera_subject(tmp_path, store):
    """An imported version 1 policy gets the shipped exposure weights of the camera's highest-weighted subject.

    The file's analytic, `car+person`, does not specify which subject has the greater weight.
    """
    policy_path = tmp_path / "joint.policy"
    arrays = dict(np.load(VERSION_1_POLICY_PATH))
    arrays["header"] = np.bytes_(arrays["header"].item().replace(b'"person"', b'"car+person"'))
    with policy_path.open("wb") as file:
        np.savez(file, **arrays)
    options = {"analytics": ["person", "car"], "weights": {"car": 2}}
    run_qtable("import", policy_path, *write_config(tmp_path, **options))
    weights = PolicyStore(store, create_camera_config(**options)).load_policy().agent.exposure_weights
    assert np.array_equal(weights.table.rows, load_shipped_exposure_weights("car").table.rows)
