"""Passes the frame of each controller step, with its circumstances, to the page's comparison."""

from camtuner.control.interface import CameraController, Decision, Observation
from camtuner.core.controls.settings import Settings
from camtuner.core.events import WRITE_KINDS, EventKind, ReasonCode
from camtuner.daemon.context import CameraContext
from camtuner.guard.writer import SettingsWriter
from camtuner.integrations.comparison import BaselineScope
from camtuner.integrations.comparison_recorder import ComparisonRecorder, PollState
from camtuner.store.status import Assessment

UNSTEADY_CODES = (ReasonCode.SETTLING, ReasonCode.CONFIRMING)
"""The reasons with which a controller waits because the frame may not represent its settings or its lighting."""


class ObservedController:
    """Wraps a controller without changing its decisions, and offers each step's frame to a `ComparisonRecorder`."""

    def __init__(
        self, controller: CameraController, recorder: ComparisonRecorder, context: CameraContext, writer: SettingsWriter
    ) -> None:
        self._controller = controller
        self._recorder = recorder
        self._context = context
        self._writer = writer

    @property
    def quality(self) -> float | None:
        """The wrapped controller's estimate of the image quality, or None if it has none."""
        return self._controller.quality

    def step(self, observation: Observation) -> Decision:
        """Returns the wrapped controller's decision for `observation`."""
        # A search takes seconds, so these are read before it.
        at_s = self._context.clock.now()
        monotonic_s = self._context.clock.monotonic()
        has_frigate_subject = self._context.has_movement()
        decision = self._controller.step(observation)
        assessment = self._controller.get_assessment(observation.settings, observation.baseline)
        poll = PollState(
            at_s,
            monotonic_s,
            observation.settings,
            BaselineScope.from_record(self._writer.record),
            assessment,
            is_settled=self._is_settled(observation, decision, assessment),
            is_write_next=decision.event.kind in WRITE_KINDS,
            has_frigate_subject=has_frigate_subject,
        )
        self._recorder.add_poll(observation.image, poll)
        return decision

    def get_assessment(self, settings: Settings, baseline: Settings) -> Assessment:
        """Returns the wrapped controller's assessment of the lighting and of the gain of `settings` over `baseline`."""
        return self._controller.get_assessment(settings, baseline)

    def abort_write(self, *, was_refused: bool = False) -> bool:
        """Makes the wrapped controller abandon its write, and returns whether that was a trial that must be undone."""
        return self._controller.abort_write(was_refused=was_refused)

    def resume(self) -> None:
        """Passes a user's `camtuner resume` on to the wrapped controller."""
        self._controller.resume()

    def _is_settled(self, observation: Observation, decision: Decision, assessment: Assessment) -> bool:
        """Returns whether the frame shows the full effect of the baseline, or of settings kept in this lighting."""
        config = self._context.config
        event = decision.event
        is_baseline = observation.settings == observation.baseline
        if event.kind == EventKind.KEPT or (is_baseline and event.kind == EventKind.WRITE):
            return True
        is_kept = is_baseline or assessment.total_gain_points is not None or config.policy == "paper"
        return is_kept and event.code not in UNSTEADY_CODES and observation.settings_age_s >= config.settle_s
