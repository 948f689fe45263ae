"""Tells a driver which video source holds tuned settings, through any number of `Camera` wrappers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_token_by_device: ContextVar[Mapping[str, str] | None] = ContextVar("token_by_device", default=None)


@contextmanager
def bind_sources(token_by_device: Mapping[str, str]) -> Iterator[None]:
    """Makes this thread's identifications select the given source tokens, by device ID or else by address."""
    previous_state = _token_by_device.set(token_by_device)
    try:
        yield
    finally:
        _token_by_device.reset(previous_state)


def get_bound_source(device_key: str) -> str:
    """Returns the token that the enclosing `bind_sources` has for `device_key`, or ""."""
    return (_token_by_device.get() or {}).get(device_key, "")
