"""Tests that an unfinished restriction in the configuration is refused, and never read as a permission."""

from pathlib import Path

import pytest

from camtuner.config.empty_values import EXAMPLES_BY_WRITE_KEY
from camtuner.config.loading import parse_config, read_restore_config
from camtuner.core.errors import InvalidInputError

CAMERA_TEXT = "cameras:\n  - name: gate\n    url: http://gate.invalid\n"


def parse_text(text):
    return parse_config(text.encode(), Path("c.yaml"))


@pytest.mark.parametrize("key", EXAMPLES_BY_WRITE_KEY)
@pytest.mark.parametrize("value", ["", "# observe", "~", "null", '""', "' '"])
def test_empty_write_key_is_refused(key, value):
    with pytest.raises(InvalidInputError, match=f"c.yaml, line 4: `{key}` has no value"):
        parse_text(f"{CAMERA_TEXT}    {key}: {value}\n")


@pytest.mark.parametrize(
    ("text", "key_path"),
    [
        (f"defaults:\n  Mode:\n{CAMERA_TEXT}", "mode"),
        (f"defaults: {{mode: observe}}\n{CAMERA_TEXT}    mode:\n", "mode"),
        (f"{CAMERA_TEXT}    ranges:\n      shutter:\n", "ranges.shutter"),
        (f"{CAMERA_TEXT}    caps: {{video_size_ratio: }}\n", "caps.video_size_ratio"),
    ],
)
def test_empty_default_or_nested_value_is_refused(text, key_path):
    with pytest.raises(InvalidInputError, match=f"`{key_path}` has no value"):
        parse_text(text)


@pytest.mark.parametrize(("key", "example"), EXAMPLES_BY_WRITE_KEY.items())
def test_suggested_value_is_valid(key, example):
    (camera,) = parse_text(f"{CAMERA_TEXT}    {key}: {example}\n").cameras
    assert key in camera.model_fields_set


def test_empty_list_and_other_empty_keys_are_accepted():
    (camera,) = parse_text(f"{CAMERA_TEXT}    locked: []\n    timeout_s:\n").cameras
    assert camera.locked == ()
    assert camera.timeout_s == 5


def test_restore_reads_camera_despite_empty_mode(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text(f"{CAMERA_TEXT}    mode:\n")
    _, cameras = read_restore_config(path)
    assert [camera.name for camera in cameras] == ["gate"]
