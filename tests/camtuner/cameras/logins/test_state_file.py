"""The file that shares the rejection count between processes: its failures, its deletion and its earlier format."""

import fcntl
import hashlib
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from camtuner.cameras import login_store
from camtuner.cameras.base import PasswordRefusedError
from camtuner.cameras.drivers.reolink_session import ReolinkSession
from tests.camtuner.cameras.logins.channels import (
    call_concurrently,
    consume_periodic_attempts,
    get_shared_state_directory,
)
from tests.support import PASSWORD

RESTORE_SCRIPT = """
import sys
from camtuner.cameras.base import CameraError
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.lockout import use_restore_reserve
from camtuner.config.camera import CameraConfig

config = CameraConfig(name="gate", url=sys.argv[1], protocol="hikvision", username="operator", password_env="X")
with use_restore_reserve():
    for _ in range(4):
        try:
            CameraHttp(config.model_copy(update={"timeout_s": 0.2}), sys.argv[2]).get("/image", {})
        except CameraError:
            pass
"""


@pytest.mark.parametrize("mechanism", ["digest", "reolink"])
def test_limit_holds_without_state_directory(device, create_channels, advance_time, mechanism):
    """The device rejects only four logins, even if the shared state directory cannot be created."""
    get_shared_state_directory().write_text("A file prevents the creation of the directory.")
    channels = create_channels(mechanism)
    device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    call_concurrently(channels, is_restore=True)
    assert len(device.rejected_paths) == 4


def test_limit_holds_while_state_file_is_locked(device, create_channels, advance_time, monkeypatch):
    """The device rejects only four logins, even if another holder of the file lock blocks the shared state file."""
    monkeypatch.setattr(login_store, "FILE_LOCK_TIMEOUT_S", 0.01)
    channels = create_channels()
    (path,) = get_shared_state_directory().glob("logins-*.json")
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        device.password = "changed"
        consume_periodic_attempts(channels, advance_time)
    call_concurrently(channels, is_restore=True)
    assert len(device.rejected_paths) == 4


def test_corrupt_state_file_does_not_reset_count(device, create_channels, advance_time):
    channels = create_channels()
    device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    (path,) = get_shared_state_directory().glob("logins-*.json")
    path.write_text("{")
    consume_periodic_attempts(channels, advance_time)
    assert len(device.rejected_paths) == 3


def test_deleting_file_named_in_error_resets_count(device, create_client):
    """A blocked login succeeds after the state file that `PasswordRefusedError` names is deleted."""
    client = create_client(device.url, "corrected")
    for _ in range(3):
        with pytest.raises(PasswordRefusedError) as error:
            client.get("/image", {})
    device.password = "corrected"
    state_path = Path(str(error.value).partition("delete ")[2].removesuffix("."))
    state_path.unlink()
    assert client.get("/image", {})


def test_process_exit_keeps_unanswered_logins_counted(device, create_channels, advance_time):
    channels = create_channels(timeout_s=0.3)
    device.password = "changed"
    device.rejection_gate.clear()
    subprocess.run([sys.executable, "-c", RESTORE_SCRIPT, device.url, PASSWORD], check=True, timeout=60)
    assert device.rejected_paths
    device.rejection_gate.set()
    consume_periodic_attempts(channels, advance_time)
    call_concurrently(channels, is_restore=True)
    assert len(device.rejected_paths) <= 4


def test_version_1_rejections_are_imported(device, create_client):
    """Rejections in a version 1 state file block that password without a request, but not the correct password."""
    url_hash = hashlib.sha256(device.url.encode()).hexdigest()[:16]
    credential_hash = hashlib.sha256(f"{device.url} operator wrong".encode()).hexdigest()[:4]
    get_shared_state_directory().mkdir()
    content = {"version": 1, "refusals": [[time.time() - 60, credential_hash, "controls"]] * 2}
    (get_shared_state_directory() / f"refused-{url_hash}.json").write_text(json.dumps(content))
    with pytest.raises(PasswordRefusedError, match="earlier"):
        create_client(device.url, "wrong").get("/image", {})
    assert device.rejected_paths == []
    assert create_client(device.url).get("/image", {})


def test_version_1_reolink_session_is_reused(device, create_client):
    """`get_token` returns the unexpired token that a version 1 session file holds."""
    url_hash = hashlib.sha256(device.url.encode()).hexdigest()[:16]
    credential_hash = hashlib.sha256(f"{device.url} operator {PASSWORD}".encode()).hexdigest()[:4]
    get_shared_state_directory().mkdir()
    content = {"version": 1, "token": "stored", "ends_s": time.time() + 600}
    (get_shared_state_directory() / f"session-{url_hash}-{credential_hash}.json").write_text(json.dumps(content))
    assert ReolinkSession(create_client(device.url, protocol="reolink")).get_token() == "stored"
