"""Converts SIGTERM, SIGINT and SIGHUP into requests to stop or reload the daemon."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class SignalFlags:
    """The requests that signals have made.

    They are plain flags, because a signal handler that took a lock could deadlock its own thread.
    """

    is_stop_requested: bool = False
    is_reload_requested: bool = False


@contextmanager
def handle_signals() -> Iterator[SignalFlags]:
    """Installs the signal handlers during the `with` block, and yields the flags that they set."""
    flags = SignalFlags()
    had_terminal = _has_terminal()

    def set_flags(signal_number: int, _: object) -> None:
        """Handles a signal by setting the stop flag or the reload flag."""
        is_hangup = signal_number == signal.SIGHUP
        flags.is_reload_requested |= is_hangup
        # Closing the terminal also sends SIGHUP, and that is a request to stop.
        flags.is_stop_requested |= not is_hangup or (had_terminal and not _has_terminal())

    previous_handlers = {
        signal_number: signal.signal(signal_number, set_flags)
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    }
    try:
        yield flags
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _has_terminal() -> bool:
    """Returns whether standard input, output or error is a terminal."""
    return any(map(os.isatty, range(3)))
