"""The limit on failed logins, which keeps each vendor's camera from locking the account."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from camtuner.cameras import lockout
from camtuner.cameras.authentication import Account
from camtuner.cameras.base import PasswordRefusedError
from tests.support import PASSWORD
from tests.vendors import count_login_failures, open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.server.apps import VENDOR_DEVICE_TYPES


@pytest.mark.parametrize("vendor", VENDOR_DEVICE_TYPES)
def test_lockout_sends_wrong_password_twice_across_restarts(small_footage, vendor):
    """The limit does not block a later login with the correct password."""
    with serve_vendor_camera(vendor, VirtualCamera(small_footage)) as server:
        for _ in range(6):
            with (
                open_driver(server.entry, "hunter2") as driver,
                pytest.raises(PasswordRefusedError, match="refused the password"),
            ):
                driver.identify_device()
        assert count_login_failures(server.device) == 2
        with open_driver(server.entry) as driver:
            assert driver.identify_device().controls


def test_lockout_stops_after_three_different_passwords(small_footage):
    with serve_vendor_camera("dahua", VirtualCamera(small_footage)) as server:
        for password in "abcdef":
            with open_driver(server.entry, password) as driver, pytest.raises(PasswordRefusedError):
                driver.identify_device()
        assert count_login_failures(server.device) == 3


def test_lockout_backs_off_to_one_attempt_per_day(monkeypatch):
    """A rejected RTSP login is retried at growing intervals, up to 24 h. Accepted logins on another service do not
    reset that backoff.
    """
    start_time_s = time.time()
    attempt_times_h = []
    for elapsed_minutes in range(0, 3 * 24 * 60, 5):
        now_s = start_time_s + 60 * elapsed_minutes
        monkeypatch.setattr(lockout.time, "time", lambda now_s=now_s: now_s)
        limiter = lockout.Lockout("http://127.0.0.1:9", Account("operator", "wrong"))
        limiter.start_attempt(lockout.LoginTarget("controls")).record_acceptance()
        try:
            attempt = limiter.start_attempt(lockout.LoginTarget("rtsp", "rtsp"))
        except PasswordRefusedError:
            continue
        attempt.record_rejection()
        attempt_times_h.append(round(elapsed_minutes / 60))
    assert attempt_times_h == [0, 0, 1, 3, 12, 36, 60]


@pytest.mark.parametrize("vendor", VENDOR_DEVICE_TYPES)
@pytest.mark.parametrize(("password", "expected_failure_count"), [("hunter2", 2), (PASSWORD, 0)])
def test_concurrent_recorder_channels_share_failure_count(small_footage, vendor, password, expected_failure_count):
    """Eight concurrent drivers send a wrong password twice in total, and all succeed with the right one."""

    def identify_channel(_):
        """Opens a new driver, and returns the `Device` that it identifies, or None if the password is rejected."""
        with open_driver(server.entry, password) as driver, suppress(PasswordRefusedError):
            return driver.identify_device()

    with serve_vendor_camera(vendor, VirtualCamera(small_footage)) as server, ThreadPoolExecutor(8) as executor:
        devices = list(executor.map(identify_channel, range(8)))
    assert count_login_failures(server.device) == expected_failure_count
    assert all(devices) == (expected_failure_count == 0)
