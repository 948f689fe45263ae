"""Retries an operation that the device answers with a transient error code."""

import time
from collections.abc import Callable
from typing import TypeVar

from camtuner.cameras.base import DeviceBusyError, RequestRefusedError, UnusableFrameError

RETRY_DELAYS_S = (0.5, 1.0)
"""The delay before each retry, in seconds."""

_Result = TypeVar("_Result")


class TransientResponseError(DeviceBusyError):
    """One response had a transient error code, and has not been retried yet."""


class UnsentWriteError(DeviceBusyError, RequestRefusedError):
    """The device was busy during the read that precedes a write, so the write was not sent."""


def retry_transient_errors(
    operation: Callable[[], _Result], error_type: type[DeviceBusyError] = TransientResponseError
) -> _Result:
    """Returns the result of `operation`, and calls it again after each error of `error_type`.

    An `operation` that writes must first read whether the write is still needed. After the last retry a
    `TransientResponseError` becomes a plain `DeviceBusyError`, so that nested calls do not multiply the attempts.
    """
    for delay_s in RETRY_DELAYS_S:
        try:
            return operation()
        except error_type:
            time.sleep(delay_s)
    try:
        return operation()
    except TransientResponseError as error:
        raise DeviceBusyError(str(error)) from None


def create_snapshot_error(cause: str) -> UnusableFrameError:
    """Returns the error for a snapshot request that the device answered with the error code in `cause`."""
    return UnusableFrameError(
        f"The camera returned no image ({cause}). If this lasts, check its live view and `channel`, "
        "or set `rtsp` to use its stream instead of snapshots."
    )
