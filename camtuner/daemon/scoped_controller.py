"""Runs each step of a controller inside a context manager."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from camtuner.control.interface import CameraController, Decision, Observation
from camtuner.core.controls.settings import Settings
from camtuner.store.status import Assessment


class ScopedController:
    """Wraps a controller, so that each `step` runs inside the context manager that `open_scope` returns.

    A step is the part of a poll that uses the CPU and never contacts the camera, so it is the part to schedule.
    """

    def __init__(self, controller: CameraController, open_scope: Callable[[], AbstractContextManager[None]]) -> None:
        self._controller = controller
        self._open_scope = open_scope

    @property
    def quality(self) -> float | None:
        """The wrapped controller's estimate of the image quality, or None if it has none."""
        return self._controller.quality

    def step(self, observation: Observation) -> Decision:
        """Returns the wrapped controller's decision for `observation`, made inside the `open_scope` context manager."""
        with self._open_scope():
            return self._controller.step(observation)

    def get_assessment(self, settings: Settings, baseline: Settings) -> Assessment:
        """Returns the wrapped controller's assessment of the lighting and of the gain of `settings` over `baseline`."""
        return self._controller.get_assessment(settings, baseline)

    def abort_write(self, *, was_refused: bool = False) -> bool:
        """Makes the wrapped controller abandon its write, and returns whether that was a trial that must be undone."""
        return self._controller.abort_write(was_refused=was_refused)

    def resume(self) -> None:
        """Passes a user's `camtuner resume` on to the wrapped controller."""
        self._controller.resume()
