"""Tests the inheritance of the configuration's `defaults` section by each camera."""

from pathlib import Path

import pytest

from camtuner.config.loading import parse_config, read_restore_config
from camtuner.core.errors import InvalidInputError

SITE_CONFIG = """\
Defaults: {protocol: dahua, username: operator, password_env: SHARED, caps: {darkest_level: 70}}
cameras:
  - {name: a, url: "http://nvr.invalid", channel: 1}
  - {name: b, url: "http://nvr.invalid", channel: 2, password_file: b, caps: {recent_light_s: 0}}
"""


def test_defaults_apply_to_load_and_restore_unless_overridden(tmp_path):
    first_camera, second_camera = parse_config(SITE_CONFIG.encode(), Path("c.yaml")).cameras
    assert first_camera.protocol == "dahua"
    assert first_camera.password_env == "SHARED"
    assert second_camera.password_env is None
    assert second_camera.caps.darkest_level == 70
    assert second_camera.caps.recent_light_s == 0

    config_path = tmp_path / "c.yaml"
    config_path.write_text(SITE_CONFIG + "unknown_key: 1\n")
    _, restore_cameras = read_restore_config(config_path)
    assert [camera.protocol for camera in restore_cameras] == ["dahua", "dahua"]
    assert [camera.channel for camera in restore_cameras] == [1, 2]


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_message"),
    [
        ("protocol: dahua", "protocl: dahua", "defaults.protocl: .*Did you mean `protocol`"),
        ("protocol: dahua", "protocol: dahau", "defaults.protocol: input should be"),
        ("protocol: dahua", "name: all", "defaults.name: each camera has its own"),
        ("Defaults", "default", "Did you mean `defaults`"),
        ("channel: 2", "channel: 1", "two cameras have the url"),
    ],
)
def test_validation_error_names_key_location(valid_text, invalid_text, expected_message):
    config_text = SITE_CONFIG.replace(valid_text, invalid_text)
    with pytest.raises(InvalidInputError, match=expected_message):
        parse_config(config_text.encode(), Path("c.yaml"))
