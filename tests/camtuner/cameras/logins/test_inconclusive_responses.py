"""Responses that neither accept nor reject a login.

They count as rejections if the login has never been accepted, and as an outage otherwise.
"""

import itertools
from contextlib import suppress
from functools import partial

import pytest

from camtuner.cameras.base import CameraError
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.frames.rtsp import create_rtsp_stream
from camtuner.cameras.login_policy import WINDOW_S
from tests.camtuner.cameras.logins.channels import (
    CHANNEL_COUNT,
    call_concurrently,
    consume_periodic_attempts,
    is_successful,
)
from tests.camtuner.cameras.logins.devices import DROP_CONNECTION
from tests.support import PASSWORD

OUTAGE_STATUSES = [403, 503, DROP_CONNECTION]


@pytest.mark.parametrize("status", [302, 400, 403, 429, 500, 503, DROP_CONNECTION])
def test_unproven_login_counts_without_verdict(device, create_client, status):
    """A never-accepted password that gets `status` instead of 401 is sent only twice, and twice more for a restore."""
    device.rejection_statuses = itertools.repeat(status)
    channel = partial(create_client(device.url, "wrong").get, "/image", {})
    for _ in range(10):
        assert not is_successful(channel)
    assert len(device.rejected_paths) == 2
    for _ in range(10):
        assert not is_successful(channel, is_restore=True)
    assert len(device.rejected_paths) == 4


@pytest.mark.parametrize("status", [400, 403, 500, 503])
def test_unproven_rtsp_login_counts_without_verdict(device, create_client, status):
    device.rejection_statuses = itertools.repeat(status)
    stream = create_rtsp_stream(create_client(device.url, "wrong"), device.add_rtsp_port())
    for _ in range(6):
        assert not is_successful(stream.capture_frame)
    assert len(device.rejected_paths) == 2


def test_backoff_of_unproven_login_does_not_grow_during_outage(device, create_client, advance_time):
    """A never-accepted but correct login succeeds after three rate-limit windows of HTTP 503 responses."""
    channel = partial(create_client(device.url).get, "/image", {})
    device.outage_status = 503
    for _ in range(3):
        consume_periodic_attempts([channel], advance_time)
        advance_time(WINDOW_S)
    device.outage_status = None
    assert is_successful(channel)


def test_fallback_request_proves_login_for_all_channels(device, create_client):
    """Concurrent ONVIF sessions all succeed, although each first sends a request that the device does not support."""

    def call_with_fallback(session):
        """Sends an unsupported ONVIF request, ignores its `CameraError`, and then sends `GetDeviceInformation`."""
        with suppress(CameraError):
            session.call_service("device", "<tds:Unsupported/>")
        session.call_service("device", "<tds:GetDeviceInformation/>")

    sessions = [OnvifSession(create_client(device.url, protocol="onvif")) for _ in range(CHANNEL_COUNT)]
    assert call_concurrently([partial(call_with_fallback, session) for session in sessions]) == CHANNEL_COUNT


@pytest.mark.parametrize("has_restarted", [False, True])
@pytest.mark.parametrize("status", OUTAGE_STATUSES)
def test_accepted_login_resumes_immediately_after_outage(device, create_channels, advance_time, status, has_restarted):
    channels = create_channels()
    device.outage_status = status
    if has_restarted:
        device.nonce = "second"
    for is_restore in (False, False, True, True):
        assert call_concurrently(channels, is_restore=is_restore) == 0
        advance_time(3)
    device.outage_status = None
    assert call_concurrently(channels) == CHANNEL_COUNT


@pytest.mark.parametrize("status", OUTAGE_STATUSES)
def test_outage_after_spurious_rejection_does_not_block_restore(device, create_channels, advance_time, status):
    (channel,) = create_channels(channel_count=1)
    device.password = "changed"
    assert not is_successful(channel)
    device.password = PASSWORD
    device.outage_status = status
    consume_periodic_attempts([channel], advance_time)
    for _ in range(5):
        assert not is_successful(channel, is_restore=True)
    device.outage_status = None
    assert is_successful(channel, is_restore=True)


def test_stale_nonce_and_failed_retry_count_for_unproven_login(device, create_client, advance_time):
    """A wrong password that alternately gets a stale-nonce 401 and a 503 is sent four times, restores included."""
    device.reports_stale = True
    device.rejection_statuses = itertools.cycle([401, 503])
    channel = partial(create_client(device.url, "wrong").get, "/image", {})
    consume_periodic_attempts([channel], advance_time)
    for _ in range(5):
        assert not is_successful(channel, is_restore=True)
    assert len(device.rejected_paths) == 4


def test_stale_nonce_stays_counted_after_failed_retry_of_accepted_login(device, create_channels, advance_time):
    """After a password change, the device gets five logins: three counted 401s, and two retries that get 503."""
    channels = create_channels("always stale", channel_count=1)
    device.password = "changed"
    device.rejection_statuses = itertools.cycle([401, 503])
    for _ in range(2):
        consume_periodic_attempts(channels, advance_time)
    # Three 401 responses fill the periodic slots. The two retries between them count as an outage.
    assert len(device.rejected_paths) == 5


def test_errors_of_two_protocols_do_not_delay_third_protocol(device, create_client, advance_time):
    """An ONVIF login succeeds on a device that has just answered Hikvision and Dahua logins with HTTP 400."""
    device.outage_status = 400
    for protocol in ("hikvision", "dahua"):
        assert not is_successful(partial(create_client(device.url, protocol=protocol).get, "/image", {}))
        advance_time(3)
    session = OnvifSession(create_client(device.url, protocol="onvif"))
    assert session.call_service("device", "<tds:GetDeviceInformation/>")
