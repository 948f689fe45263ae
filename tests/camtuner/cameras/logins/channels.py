"""Sends logins through channels. A channel is a function that sends one login when it is called."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from camtuner.cameras.base import CameraError
from camtuner.cameras.lockout import use_restore_reserve

CHANNEL_COUNT = 8
MECHANISMS = ["digest", "rotating nonce", "always stale", "onvif", "onvif digest", "reolink", "rtsp"]


def renew_session(session):
    """Logs in to a Reolink session and discards the token, so that the next call logs in again."""
    session.get_token()
    session.discard_token()


def open_stream(stream):
    """Sends one RTSP login by requesting a frame, and raises `CameraError` if the login fails.

    The test device has no stream, so "no such stream" means that the login was accepted, and that error is ignored.
    """
    try:
        stream.capture_frame()
    except CameraError as error:
        if "no such stream" not in str(error):
            raise


def is_successful(channel, *, is_restore=False):
    """Calls the function `channel`, and returns True, or False if it raises `CameraError`.

    With `is_restore`, the call may use the login attempt that is reserved for a restore.
    """
    with use_restore_reserve(is_enabled=is_restore):
        try:
            channel()
        except CameraError:
            return False
    return True


def call_concurrently(channels, *, is_restore=False):
    """Calls each of `channels` in its own thread, and returns the number of calls that succeeded."""
    with ThreadPoolExecutor(len(channels)) as executor:
        return sum(executor.map(partial(is_successful, is_restore=is_restore), channels))


def get_shared_state_directory():
    """Returns the test's directory for the login state that processes share."""
    return Path(os.environ["XDG_STATE_HOME"], "camtuner")


def consume_periodic_attempts(channels, advance_time):
    """Calls all `channels` five times, a simulated minute apart. If logins fail, only the restore reserve remains."""
    for _ in range(5):
        call_concurrently(channels)
        advance_time(60)
