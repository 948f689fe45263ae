"""Which cameras a restore covers when the configuration file is invalid, edited or missing."""

import pytest

from camtuner.config.loading import load_config
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.guard.commands import Guard
from camtuner.guard.recovery import create_restore_command, describe_unconfigured_cameras, find_restore_scope
from tests.endurance.toy import ToyCamera
from tests.support import WRITE_REASON, create_camera_config

CONFIG_TEXT = """\
state_dir: state
cameras:
  - {name: gate, url: "http://127.0.0.1:9", username: operator, password_credential: gate}
"""


@pytest.fixture
def config_path(tmp_path, store, clock):
    """Writes a configuration file, tunes its camera without a restore, and returns the file's path."""
    path = tmp_path / "c.yaml"
    path.write_text(CONFIG_TEXT)
    writer = Guard(load_config(path).cameras[0], ToyCamera(), store, clock).get_writer()
    writer.apply_change({"contrast": 90}, *WRITE_REASON)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("invalid_line", ["intervall_s: 5\r\n", "  - [\r\n"])
def test_restore_scope_recovers_state_directory_and_login_despite_invalid_config(
    config_path, store, invalid_line, encoding
):
    """The state directory comes from the invalid file, and the login from the camera's record."""
    config_path.write_text(CONFIG_TEXT + invalid_line, encoding)
    scope = find_restore_scope(config_path, None)
    (camera,) = scope.list_cameras(store, None)
    assert scope.state_dir == store.directory.path
    assert camera.password_file == config_path.parent / "credentials/gate"
    assert "goes on without it" in scope.warning


def test_restore_scope_includes_unrestored_camera_removed_from_config(config_path, store):
    config_path.write_text(CONFIG_TEXT.replace("gate", "yard").replace(":9", ":10"))
    scope = find_restore_scope(config_path, None)
    fallback_cameras = scope.list_fallback_cameras(store, None, scope.list_cameras(store, None))
    assert [camera.name for camera in fallback_cameras] == ["gate"]
    assert "'gate'" in describe_unconfigured_cameras(scope.entries, store)[0]
    with pytest.raises(InvalidInputError, match="Choose from: yard"):
        scope.list_cameras(store, "door")


def test_current_only_scope_excludes_cameras_absent_from_invalid_config(config_path, store, clock):
    """A restore of earlier settings uses `current_only`, so that it does not write to a retired camera."""
    retired_config = create_camera_config(name="retired", url="http://127.0.0.2:9")
    Guard(retired_config, ToyCamera("B2"), store, clock).get_writer()
    config_path.write_text(CONFIG_TEXT + "intervall_s: 5\n")
    cameras = find_restore_scope(config_path, None).list_cameras(store, None, current_only=True)
    assert [camera.name for camera in cameras] == ["gate"]

    config_path.write_text("state_dir: state\n")
    with pytest.raises(InvalidInputError, match="--camera"):
        find_restore_scope(config_path, None).list_cameras(store, None, current_only=True)


def test_missing_state_directory_is_not_treated_as_empty(config_path, tmp_path):
    """`find_restore_scope` raises `InvalidInputError` for a nonexistent or unknown state directory, and accepts an
    existing one.
    """
    with pytest.raises(InvalidInputError, match="holds no state"):
        find_restore_scope(config_path, tmp_path / "elsewhere")
    config_path.unlink()
    with pytest.raises(InvalidInputError, match="--state-dir"):
        find_restore_scope(config_path, None)
    assert find_restore_scope(config_path, tmp_path / "state").warning == ""


def test_restore_command_rejects_time_before_first_journal_entry(config_path, store):
    with pytest.raises(InvalidInputError, match="does not reach back"):
        create_restore_command(store, load_config(config_path).cameras[0], use_first_values=False, at_s=0)


def test_release_fails_while_unanswered_write_is_in_flight(config_path, store, clock, camera):
    """`release_camera` raises an error and leaves the restore pending, and succeeds 600 s later."""
    camera.serial = "B2"
    config = load_config(config_path).cameras[0].model_copy(update={"pause_s": 0})
    camera.failing.add("write")
    with pytest.raises(CamtunerError):
        Guard(config, camera, store, clock).get_writer().apply_change({"contrast": 90}, *WRITE_REASON)
    camera.failing.clear()
    with pytest.raises(CamtunerError, match="may still land"):
        Guard(config, camera, store, clock).release_camera(*WRITE_REASON)
    assert store.find_record("gate", "").ownership.is_restore_pending

    clock.sleep(600)
    Guard(config, camera, store, clock).release_camera(*WRITE_REASON)
    assert not store.find_record("gate", "").ownership.is_restore_pending
