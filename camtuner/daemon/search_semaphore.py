"""One camera's use of the scheduler: when it holds each semaphore, and where a user command pre-empts its decision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from camtuner.core.controls.device import Device
from camtuner.core.controls.values import Values
from camtuner.core.imaging.images import BgrImage
from camtuner.daemon.context import CameraContext
from camtuner.daemon.scheduler import OrderedSemaphore, Scheduler
from estimators.quality.blend import BlendedEstimate
from estimators.quality.views import Views


class PreemptedError(Exception):
    """Unwinds a decision when its camera has a user command. It is not a fault, and the next poll decides again."""


class SearchPermit:
    """Wraps one camera and its estimators, and acquires and releases scheduler permits around their calls.

    No permit is held during a request to the camera, so a slow camera delays no other.

    `PreemptedError` is raised only before a step and before an estimate for the image controls. At those points nothing
    has been written, and the controller still tracks any trial. Camera calls never raise it.
    """

    def __init__(self, scheduler: Scheduler, context: CameraContext) -> None:
        """Creates `self.context`, a copy of `context` whose camera and estimator calls go through this object."""
        self._scheduler = scheduler
        self._context = context
        self._held_semaphore: OrderedSemaphore | None = None
        self._is_estimator_down = False
        self._decision_start_s: float | None = None
        estimate_exposure = self._estimate_exposure_quality if context.estimate_exposure else None
        self.context = replace(
            context,
            camera=self,
            estimate=self._estimate_image_quality,
            estimate_exposure=estimate_exposure,
            open_step=self.open_step,
        )

    def identify_device(self) -> Device:
        """Releases any held scheduler permit, and returns the wrapped camera's identity and controls."""
        self._release_permit()
        return self._context.camera.identify_device()

    def capture_frame(self) -> BgrImage:
        """Releases any held scheduler permit, and returns a BGR frame from the wrapped camera."""
        self._release_permit()
        return self._context.camera.capture_frame()

    def read_settings(self) -> Values:
        """Releases any held scheduler permit, and returns the wrapped camera's current control values."""
        self._release_permit()
        return self._context.camera.read_settings()

    def get_signature(self) -> str:
        """Returns the wrapped camera's digest of the fields that camtuner never writes, and keeps any held permit."""
        return self._context.camera.get_signature()

    def write_settings(self, values: Values) -> None:
        """Releases any held scheduler permit, and sends `values` to the wrapped camera."""
        self._release_permit()
        self._context.camera.write_settings(values)

    @contextmanager
    def open_step(self) -> Iterator[None]:
        """Waits for a scheduler permit for one controller step, and holds it during the `with` block.

        Raises `PreemptedError` on entry if the camera has a user command, or `StopRequested` if the daemon is stopping.
        """
        try:
            self._acquire_permit(self._scheduler.step_semaphore)
            self._check_cancelled()
            yield
        finally:
            self._release_permit()

    def finish_poll(self, *, keep_priority: bool = False) -> None:
        """Releases any held permit. Call it after each poll.

        With `keep_priority`, the next poll belongs to the same decision, and keeps its position in the queues.
        """
        self._release_permit()
        if not keep_priority:
            self._decision_start_s = None

    def _estimate_image_quality(self, views: Sequence[Views]) -> list[BlendedEstimate]:
        """Returns the image estimator's results for `views`, first acquiring a search permit if they make up a search.

        It waits while other cameras have user commands, and raises `PreemptedError` if this camera has one.
        """
        # A single image is not a search. While the estimator is down, the cameras would only queue to time out.
        if len(views) != 1 and not self._is_estimator_down:
            self._acquire_permit(self._scheduler.search_semaphore)
        with self._release_step_permit():
            self._scheduler.pending_commands.wait_until_idle(self._context.config.name, self._context.clock)
            self._check_cancelled()
            self._is_estimator_down = True
            estimates = self._context.estimate(views)
            self._is_estimator_down = False
        return estimates

    def _estimate_exposure_quality(self, views: Sequence[Views]) -> list[BlendedEstimate]:
        """Calls the estimator for the exposure controls, with the step permit released.

        The call is never pre-empted: it takes only a few frames, and the planner makes it while recording a result.
        """
        assert self._context.estimate_exposure
        with self._release_step_permit():
            return self._context.estimate_exposure(views)

    @contextmanager
    def _release_step_permit(self) -> Iterator[None]:
        """Releases a held step permit during the `with` block, and reacquires it afterwards.

        An estimator that does not answer must not delay the constraint checks of other cameras.
        """
        was_held = self._held_semaphore is self._scheduler.step_semaphore
        if was_held:
            self._release_permit()
        yield
        if was_held:
            with suppress(PreemptedError):  # The step continues without a permit to the next pre-emption point.
                self._acquire_permit(self._scheduler.step_semaphore)

    def _check_cancelled(self) -> None:
        """Raises `StopRequested` if the daemon is stopping, or `PreemptedError` if the camera has a user command."""
        self._context.clock.sleep(0)  # Raises `StopRequested` if the daemon is stopping.
        if self._context.config.name in self._scheduler.pending_commands:
            raise PreemptedError

    def _acquire_permit(self, semaphore: OrderedSemaphore) -> None:
        """Acquires a permit of `semaphore`, unless one is already held.

        It first releases the other semaphore, so that no camera waits for one while holding the other. The wait ends
        with `PreemptedError` on a user command, or `StopRequested` on a stop.
        """
        if self._held_semaphore is semaphore:
            return
        self._release_permit()
        self._decision_start_s = self._decision_start_s or self._context.clock.monotonic()
        semaphore.acquire(self._decision_start_s, self._check_cancelled)
        self._held_semaphore = semaphore

    def _release_permit(self) -> None:
        """Releases the step or search semaphore that this camera holds, if any."""
        if self._held_semaphore:
            self._held_semaphore.release()
            self._held_semaphore = None
