"""The error for a rejected password states the vendors' length limits that it exceeds."""

import pytest

from camtuner.cameras.base import PasswordRefusedError
from camtuner.cameras.password_hints import describe_length_limits
from tests.vendors import count_login_failures, open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera


@pytest.mark.parametrize(("protocol", "limit"), [("hikvision", 16), ("reolink", 31), ("dahua", 32)])
def test_long_password_error_states_limit_after_one_login(small_footage, protocol, limit):
    with serve_vendor_camera(protocol, VirtualCamera(small_footage)) as server:
        with (
            open_driver(server.entry, "x" * (limit + 1)) as driver,
            pytest.raises(PasswordRefusedError, match=f"limit of {limit} characters"),
        ):
            driver.identify_device()
        assert count_login_failures(server.device) == 1


@pytest.mark.parametrize(("length", "protocol"), [(16, None), (31, "reolink"), (64, "vapix")])
def test_password_within_limit_has_no_hint(length, protocol):
    assert describe_length_limits("x" * length, protocol) == ""


@pytest.mark.parametrize("protocol", [None, "onvif"])
def test_unknown_vendor_lists_exceeded_limits(protocol):
    hint = describe_length_limits("x" * 32, protocol)
    assert "16 characters for Hikvision" in hint
    assert "31 characters for Reolink" in hint
    assert "Dahua" not in hint
