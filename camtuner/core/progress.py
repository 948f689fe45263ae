"""The callback types through which long work reports its progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager

ProgressCallback = Callable[[float, float], None]
"""Receives the completed amount of work and the total amount."""
ProgressFactory = Callable[[str], AbstractContextManager[ProgressCallback]]
"""Starts a stage with the given description, and yields the callback for its progress."""
