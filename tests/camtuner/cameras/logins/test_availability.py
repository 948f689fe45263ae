"""The login rate limiter must not delay or block a client with the correct password."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from camtuner.cameras.http import Call
from camtuner.cameras.lockout import LoginDeferredError
from tests.camtuner.cameras.logins.channels import CHANNEL_COUNT, call_concurrently, is_successful
from tests.support import wait_until


def test_healthy_device_needs_one_request_for_each_call(device, create_channels):
    """Only the first call sends an additional unauthenticated request, to get the Digest challenge."""
    (channel,) = create_channels(channel_count=1)
    for _ in range(5):
        channel()
    assert len(device.anonymous_paths) == 1
    assert len(device.accepted_paths) == 6


def test_slow_responses_of_all_channels_overlap(device, create_client):
    """The rate limiter lets 15 clients have frame requests in flight at the same time, and all of them succeed."""
    clients = [create_client(device.url, timeout_s=20) for _ in range(16)]
    for client in clients:
        client.get("/image", {})
    channels = [partial(client.send, Call("/slow", is_frame=True)) for client in clients]
    assert is_successful(channels[0])
    device.slow_path_gate.clear()
    with ThreadPoolExecutor(1) as executor:
        success_count_future = executor.submit(call_concurrently, channels[1:])
        wait_until(lambda: device.accepted_paths.count("/slow") == len(clients), 15)
        device.slow_path_gate.set()
    assert success_count_future.result() == len(clients) - 1


def test_hanging_channels_do_not_block_other_channels(device, create_client, create_channels):
    channels = create_channels()
    clients = [create_client(device.url, timeout_s=0.3) for _ in range(4)]
    device.slow_path_gate.clear()
    for client in clients:
        wait_until(partial(is_successful, partial(client.get, "/image", {})))
    assert call_concurrently([partial(client.get, "/slow", {}) for client in clients]) == 0
    assert call_concurrently(channels) == CHANNEL_COUNT


def test_outage_does_not_consume_login_attempts(device, create_channels):
    channels = create_channels(timeout_s=0.3)
    device.response_gate.clear()
    for is_restore in (False, False, True):
        assert call_concurrently(channels, is_restore=is_restore) == 0
    device.response_gate.set()
    wait_until(lambda: call_concurrently(channels) == CHANNEL_COUNT, 10)


def test_login_timeout_error_does_not_mention_password(device, create_client):
    wait_until(partial(is_successful, partial(create_client(device.url).get, "/image", {})))
    client = create_client(device.url, timeout_s=0.3)
    device.slow_path_gate.clear()
    wait_until(
        lambda: not is_successful(partial(client.get, "/slow", {})) and device.accepted_paths.count("/slow") == 2
    )
    with pytest.raises(LoginDeferredError, match="did not answer") as error:
        client.get("/slow", {})
    assert "password" not in str(error.value)
