"""A loopback device that counts rejected logins, its clients, and the clock of the login rate limiter."""

import time
from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace

import pytest

from camtuner.cameras import lockout, login_store
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.drivers.reolink_session import ReolinkSession
from camtuner.cameras.frames.rtsp import create_rtsp_stream
from camtuner.cameras.http import CameraHttp
from tests.camtuner.cameras.logins.channels import CHANNEL_COUNT, is_successful, open_stream, renew_session
from tests.camtuner.cameras.logins.devices import LoginDevice
from tests.support import PASSWORD, create_camera_config, wait_until


@pytest.fixture
def device():
    """Yields a running `LoginDevice`, a loopback server that counts rejected logins."""
    with LoginDevice() as login_device:
        yield login_device


@pytest.fixture
def create_client():
    """Returns a function that creates a `CameraHttp`. The clients are closed when the test ends."""
    with ExitStack() as stack:

        def create_http_client(url, password=PASSWORD, **options):
            """Returns a `CameraHttp` for `url`, by default with a Hikvision login. It is closed when the test ends."""
            options = {"protocol": "hikvision", "username": "operator", "password_env": "X"} | options
            return stack.enter_context(closing(CameraHttp(create_camera_config(url=url, **options), password)))

        yield create_http_client


@pytest.fixture
def advance_time(monkeypatch):
    """Returns a function that advances the login rate limiter's wall clock by a number of seconds."""
    offsets_s = []
    time_module = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + sum(offsets_s)})
    for module in (lockout, login_store):
        monkeypatch.setattr(module, "time", time_module)
    return offsets_s.append


@pytest.fixture
def create_channels(device, create_client):
    """Returns a function that creates channels to `device`. A channel sends one login each time it is called."""

    def create_channel(mechanism, rtsp_url, **options):
        """Returns a function that sends one login with `mechanism`, which is one of `MECHANISMS`."""
        if mechanism.startswith("onvif"):
            session = OnvifSession(create_client(device.url, protocol="onvif", **options))
            return partial(session.call_service, "device", "<tds:GetDeviceInformation/>")
        if mechanism == "reolink":
            return partial(renew_session, ReolinkSession(create_client(device.url, protocol="reolink", **options)))
        client = create_client(device.url, **options)
        if mechanism == "rtsp":
            return partial(open_stream, create_rtsp_stream(client, rtsp_url))
        return partial(client.get, "/image", {})

    def create_accepted_channels(mechanism="digest", channel_count=CHANNEL_COUNT, **options):
        """Configures `device` for `mechanism`, and returns channels whose logins it has accepted once each."""
        device.has_rotating_nonce = mechanism == "rotating nonce"
        device.reports_stale = mechanism == "always stale"
        device.is_onvif_digest_only = mechanism == "onvif digest"
        rtsp_url = device.add_rtsp_port() if mechanism == "rtsp" else None
        channels = [create_channel(mechanism, rtsp_url, channel=index + 1, **options) for index in range(channel_count)]
        for channel in channels:
            wait_until(partial(is_successful, channel))
        return channels

    return create_accepted_channels
