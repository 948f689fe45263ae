"""The login attempt that is reserved for a requested restore or a shutdown."""

from functools import partial

import pytest

from camtuner.core.events import ReasonCode
from camtuner.guard.commands import Guard
from camtuner.store.commands import Command
from tests.camtuner.cameras.logins.channels import (
    CHANNEL_COUNT,
    MECHANISMS,
    call_concurrently,
    consume_periodic_attempts,
    is_successful,
)
from tests.support import PASSWORD, create_camera_config
from tests.vendors import open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_restore_succeeds_after_spurious_rejections(device, create_channels, advance_time, mechanism):
    channels = create_channels(mechanism)
    device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    device.password = PASSWORD
    assert call_concurrently(channels, is_restore=True) == CHANNEL_COUNT


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_failed_shutdown_leaves_attempt_for_later_restore(device, create_channels, advance_time, mechanism):
    channels = create_channels(mechanism)
    device.password = "changed"
    for channel in channels:
        assert not is_successful(channel, is_restore=True)
    assert len(device.rejected_paths) == 2
    device.password = PASSWORD
    advance_time(10)
    assert call_concurrently(channels, is_restore=True) == CHANNEL_COUNT


@pytest.mark.parametrize("restore_kind", ["command", "shutdown"])
def test_guard_uses_reserve_only_on_request(small_footage, store, clock, advance_time, restore_kind):
    """After repeated login rejections, a periodic retry stays blocked, but a `restore` command or a shutdown uses the
    reserved login attempt and restores the baseline.
    """
    injected_responses = []
    rejection = ("", 401, {"WWW-Authenticate": 'Digest realm="device", nonce="spurious"'})

    def get_injected_response():
        """Returns the response that replaces the camera's own, or None if none is injected."""
        return injected_responses[0] if injected_responses else None

    with (
        serve_vendor_camera("hikvision", VirtualCamera(small_footage), get_injected_response) as server,
        open_driver(server.entry) as driver,
    ):
        baseline_settings = server.virtual.settings
        guard = Guard(create_camera_config(**server.entry), driver, store, clock)
        guard.get_writer().apply_change({"contrast": 70}, ReasonCode.FAULT, "A test changes it.")
        retry_release = partial(guard.release_camera, ReasonCode.STOPPING, "Periodic retry.", force=False)
        injected_responses.append(rejection)
        consume_periodic_attempts([retry_release], advance_time)
        injected_responses.clear()
        assert not is_successful(retry_release)
        if restore_kind == "command":
            guard.execute_command(Command("gate", "restore"))
        else:
            guard.release_camera(ReasonCode.STOPPING, "Shutdown.")
        assert server.virtual.settings == baseline_settings
