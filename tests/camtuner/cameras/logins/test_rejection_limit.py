"""The number of rejected logins that reach a device, and when periodic calls resume."""

from functools import partial

import pytest

from camtuner.cameras.login_policy import WINDOW_S
from tests.camtuner.cameras.logins.channels import (
    CHANNEL_COUNT,
    MECHANISMS,
    call_concurrently,
    consume_periodic_attempts,
    is_successful,
)
from tests.support import PASSWORD


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_password_change_stays_below_lockout_threshold(device, create_channels, advance_time, mechanism):
    """After a password change, periodic calls cause three rejected logins, and restores cause only one more."""
    channels = create_channels(mechanism)
    device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    assert len(device.rejected_paths) == 3
    for _ in range(2):
        call_concurrently(channels, is_restore=True)
        advance_time(60)
    assert len(device.rejected_paths) == 4


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_rejections_after_timeout_are_counted(device, create_channels, advance_time, mechanism):
    """Even if each rejection arrives after the client's timeout, the device rejects at most four logins."""
    channels = create_channels(mechanism, channel_count=5, timeout_s=0.3)
    device.password = "changed"
    device.rejection_gate.clear()
    call_concurrently(channels)
    assert len(device.rejected_paths) <= 3
    call_concurrently(channels, is_restore=True)
    device.rejection_gate.set()
    consume_periodic_attempts(channels, advance_time)
    call_concurrently(channels, is_restore=True)
    assert len(device.rejected_paths) <= 4


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_periodic_calls_resume_after_short_rejection_period(device, create_channels, advance_time, mechanism):
    channels = create_channels(mechanism)
    device.password = "changed"
    for _ in range(2):
        for channel in channels:
            assert not is_successful(channel)
        advance_time(60)
    device.password = PASSWORD
    assert call_concurrently(channels) == CHANNEL_COUNT


def test_periodic_calls_resume_after_long_rejection_period(device, create_channels, advance_time):
    channels = create_channels()
    device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    device.password = PASSWORD
    advance_time(WINDOW_S)
    assert call_concurrently(channels) == CHANNEL_COUNT


def test_acceptance_does_not_reset_rejection_count(device, create_channels, advance_time):
    """With a password that is alternately wrong and correct, rejections stop at three, and a restore still succeeds."""
    (channel,) = create_channels(channel_count=1)
    for password in ["changed", PASSWORD] * 8:
        device.password = password
        is_successful(channel)
        advance_time(110)
    assert len(device.rejected_paths) == 3
    assert is_successful(channel, is_restore=True)


def test_rejected_channel_does_not_block_other_channels(device, create_client, advance_time):
    """A permitted path keeps working, while the login for a forbidden path is sent only twice."""
    client = create_client(device.url)
    device.forbidden_paths.add("/channel/2")
    for _ in range(10):
        assert client.get("/channel/1", {})
        assert not is_successful(partial(client.get, "/channel/2", {}))
        advance_time(60)
    assert len(device.rejected_paths) == 2


@pytest.mark.parametrize("mechanism", ["digest", "rotating nonce"])
def test_nonce_expiry_causes_one_rejection_for_all_channels(device, create_channels, mechanism):
    channels = create_channels(mechanism)
    for nonce in ("second", "third"):
        device.nonce = nonce
        for channel in channels:
            channel()
    assert len(device.rejected_paths) == 1
