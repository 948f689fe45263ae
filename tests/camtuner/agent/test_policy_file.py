"""Tests the policy file format, its validation and its migration from version 1.

The files in `released_ed72abe` were written by that release: a policy, and the action values that it calculated.

`person_exposure.policy` holds the exposure weights that it shipped, converted to version 2.
"""

import io
import json
from pathlib import Path

import numpy as np
import pytest

from camtuner.agent.exposure_actions import SHUTTER_TIMES_S
from camtuner.agent.exposure_values import ExposureState, ExposureValues
from camtuner.agent.image_actions import IMAGE_ACTIONS
from camtuner.agent.policy_file import decode_policy, encode_policy, load_shipped_exposure_weights, read_policy
from camtuner.agent.policy_migration import add_named_exposure_weights
from camtuner.agent.typical_lighting import TYPICAL_LIGHTING
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.measurements import Measurements
from camtuner.scene.reward import SubjectReward
from camtuner.scene.statistics import FrameStatistics

RELEASED_DIRECTORY = Path(__file__).with_name("released_ed72abe")
VERSION_1_PATH = RELEASED_DIRECTORY / "fog.policy"
RELEASED_VALUES = json.loads((RELEASED_DIRECTORY / "action_values.json").read_bytes())


def calculate_released_points(subject, score_percent, shutter_s):
    """Returns the reward of release ed72abe, in points. That release's weights apply to blur gains derived from it."""
    speed, half_heights, steepness = {"person": (0.8, 0.124, 1.951), "car": (4, 0.331, 2.29)}[subject]
    return 0.7 * score_percent / (1 + (speed * shutter_s / half_heights) ** steepness)


def assert_exposure_values(weights, case):
    """Asserts that `weights` reproduce the action values that release ed72abe calculated for `case`."""
    score_percent, limit_s = case["state"][:2]
    old_points = calculate_released_points(case["subject"], score_percent, limit_s)
    blur_gains_points = {
        action: calculate_released_points(case["subject"], score_percent, time_s) - old_points
        for action, time_s in SHUTTER_TIMES_S.items()
    }
    state = ExposureState(FrameStatistics(*case["statistics"]), *case["state"], blur_gains_points)
    values = ExposureValues(weights).get_values(state, list(case["values"]))
    assert values == pytest.approx(list(case["values"].values()), abs=1e-4)


def replace_array(data, name, transform):
    """Returns the policy file `data` with its array `name` passed through `transform`, or removed if that is None."""
    arrays = dict(np.load(io.BytesIO(data)))
    array = arrays.pop(name)
    if transform:
        arrays[name] = transform(array)
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def update_header(data, **fields):
    """Returns the policy file `data` with `fields` set in its JSON header."""

    def merge_fields(header):
        """Returns the JSON `header` array with `fields` merged in, encoded as NumPy bytes."""
        return np.bytes_(json.dumps(json.loads(header.item()) | fields))

    return replace_array(data, "header", merge_fields)


@pytest.fixture(scope="module")
def version_2_data():
    """Returns the bytes of the released version 1 policy, re-encoded as version 2."""
    return encode_policy(read_policy(VERSION_1_PATH))


@pytest.mark.parametrize("version", [1, 2])
def test_released_policy_keeps_image_values(version, version_2_data):
    """A policy file from an earlier release gives the same image action values and preferred adjustment, both as
    version 1 and re-encoded as version 2.
    """
    data = VERSION_1_PATH.read_bytes() if version == 1 else version_2_data
    agent = decode_policy(data, "released").agent
    for case in RELEASED_VALUES["image"]:
        image_values = agent.get_image_values(Measurements(*case["lighting"]))
        values = image_values.get_values(ImageAdjustment(*case["adjustment"]), range(len(IMAGE_ACTIONS)))
        assert values == pytest.approx(case["values"], abs=1e-6)
    assert agent.experiences[0].preferred == ImageAdjustment(40, 70)


@pytest.mark.parametrize("subject", ["person", "car"])
def test_version_1_policy_gets_shipped_exposure_weights_of_subject(subject):
    state = TYPICAL_LIGHTING[3].create_state(SubjectReward({subject: 1}))
    actions = ["shutter 1/30", "wdr on"]
    expected_values = ExposureValues(load_shipped_exposure_weights(subject)).get_values(state, actions)
    weights = read_policy(VERSION_1_PATH, subject).agent.exposure_weights
    assert ExposureValues(weights).get_values(state, actions) == expected_values


@pytest.mark.parametrize("case", RELEASED_VALUES["learnt_exposure"])
def test_named_exposure_weights_keep_released_values(case):
    """Adding an earlier release's learnt exposure weights, stored by name, to its shipped table reproduces the action
    values that it calculated.
    """
    weights = read_policy(RELEASED_DIRECTORY / "person_exposure.policy").agent.exposure_weights
    add_named_exposure_weights(weights.table, RELEASED_VALUES["named_weights"])
    assert_exposure_values(weights, case)


def test_version_2_round_trip_is_lossless(version_2_data):
    assert encode_policy(decode_policy(version_2_data, "saved")) == version_2_data


@pytest.mark.parametrize("end_index", [0, -50])
def test_truncated_file_is_rejected(version_2_data, end_index):
    with pytest.raises(InvalidInputError, match="not a whole policy"):
        decode_policy(version_2_data[:end_index], "truncated")


@pytest.mark.parametrize("group", ["image", "exposure"])
@pytest.mark.parametrize(
    ("suffix", "transform"),
    [
        pytest.param("weights", None, id="missing weights"),
        pytest.param("weights", lambda rows: rows[1:], id="missing row"),
        pytest.param("weights", lambda rows: rows[:, 1:], id="missing column"),
        pytest.param("weights", lambda rows: rows * np.nan, id="NaN weights"),
        pytest.param("keys", None, id="missing keys"),
        pytest.param("keys", lambda keys: keys[::-1], id="descending keys"),
        pytest.param("keys", np.zeros_like, id="duplicate keys"),
        pytest.param("keys", lambda keys: keys + 0.5, id="fractional keys"),
        pytest.param("keys", lambda keys: keys[:, None], id="two-dimensional keys"),
    ],
)
def test_damaged_weight_table_is_rejected(version_2_data, group, suffix, transform):
    with pytest.raises(InvalidInputError, match="not a whole policy"):
        decode_policy(replace_array(version_2_data, f"{group}_{suffix}", transform), "damaged")


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        pytest.param("prior_rows", lambda rows: rows[1:], id="missing prior row"),
        pytest.param("prior_scenes", np.zeros_like, id="zero scene count"),
        pytest.param("header", lambda _: np.array([{}], object), id="pickled header"),
    ],
)
def test_damaged_prior_or_header_is_rejected(version_2_data, name, transform):
    with pytest.raises(InvalidInputError, match="not a whole policy"):
        decode_policy(replace_array(version_2_data, name, transform), "damaged")


@pytest.mark.parametrize("field", ["exposure_scene_count", "exposure_trial_count"])
def test_negative_count_is_rejected(version_2_data, field):
    with pytest.raises(InvalidInputError, match="not a whole policy"):
        decode_policy(update_header(version_2_data, **{field: -1}), "damaged")


@pytest.mark.parametrize("transform", [lambda rows: rows[:3], lambda rows: rows * np.nan], ids=["missing rows", "NaN"])
def test_damaged_version_1_file_is_rejected(transform):
    with pytest.raises(InvalidInputError, match="not a whole policy"):
        decode_policy(replace_array(VERSION_1_PATH.read_bytes(), "values", transform), "damaged")


def test_newer_version_is_rejected(version_2_data):
    version_3_data = replace_array(version_2_data, "header", lambda _: np.bytes_(b'{"version": 3}'))
    with pytest.raises(InvalidInputError, match="newer camtuner"):
        decode_policy(version_3_data, "newer")
