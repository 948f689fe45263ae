"""The logins that another process has in flight, while it runs and after it is killed."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.camtuner.cameras.logins.channels import (
    CHANNEL_COUNT,
    call_concurrently,
    consume_periodic_attempts,
    is_successful,
)
from tests.support import PASSWORD

PENDING_LOGINS_SCRIPT = """
import sys
from contextlib import suppress
from camtuner.cameras.authentication import Account
from camtuner.cameras.lockout import Lockout, LoginDeferredError, LoginTarget, use_restore_reserve

url, password, mode = sys.argv[1:]

def start_attempt():
    lockout = Lockout(url, Account("operator", password), timeout_s=0.1, protocol="hikvision")
    return lockout.start_attempt(LoginTarget("controls"))

if mode != "restore":
    start_attempt().record_acceptance()
pending_count = 0
with use_restore_reserve(is_enabled=mode != "periodic"), suppress(LoginDeferredError):
    while True:
        start_attempt()
        pending_count += 1
Lockout(url, Account("operator", password)).set_quirk("saves the history")
print(pending_count, flush=True)
sys.stdin.read()
"""


@contextmanager
def run_login_process(device, mode):
    """Yields the number of logins that a child process has in flight, and then kills that process.

    `mode` is "periodic", "restore" or "shutdown". The last two may use the restore reserve, and only "restore" starts
    without an accepted login.
    """
    command = [sys.executable, "-c", PENDING_LOGINS_SCRIPT, device.url, PASSWORD, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def test_periodic_call_uses_reserve_only_after_process_exit(device, create_channels, advance_time):
    """A periodic call is blocked while another process has three logins in flight, and succeeds once that is killed."""
    (channel,) = create_channels(channel_count=1)
    with run_login_process(device, "periodic") as pending_count:
        assert pending_count == 3
        advance_time(10)
        assert not is_successful(channel)
    assert is_successful(channel)


@pytest.mark.parametrize(("mode", "expected_count"), [("restore", 3), ("shutdown", 4)])
def test_restore_succeeds_after_kill(device, create_channels, mode, expected_count):
    """Every channel can log in for a restore after a process is killed with the maximum number of logins in flight."""
    channels = create_channels()
    with run_login_process(device, mode) as pending_count:
        pass
    assert call_concurrently(channels, is_restore=True) == CHANNEL_COUNT
    assert pending_count == expected_count


def test_restore_after_kill_stops_at_first_rejection(device, create_channels, advance_time):
    """After a kill with logins in flight and a password change, periodic calls send no login, and restores send one."""
    channels = create_channels()
    with run_login_process(device, "shutdown"):
        device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    assert device.rejected_paths == []
    for _ in range(3):
        call_concurrently(channels, is_restore=True)
        advance_time(60)
    assert len(device.rejected_paths) == 1
