"""The published control loop: one real step for each frame, with no check of the gain and no undo."""

import numpy as np

from camtuner.agent.paper import PaperAgent
from camtuner.config.camera import CameraConfig
from camtuner.config.tuning import TUNING
from camtuner.control.activity import ActivityTimer
from camtuner.control.context import create_action_space
from camtuner.control.interface import SUBJECT_WAIT, Decision, Observation, create_settling_wait
from camtuner.core.controls.device import Device
from camtuner.core.controls.formatting import format_change
from camtuner.core.controls.settings import Settings
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.core.imaging.measurements import measure_image
from camtuner.scene.overlays import create_interest_mask
from camtuner.scene.previews import Estimator
from camtuner.store.status import UNASSESSED, Assessment
from estimators.quality.views import create_views

MAX_STEP_DURATION_S = 300


class PaperController:
    """The `CameraController` of `policy: paper`, which writes every action of `PaperAgent` to the camera."""

    def __init__(
        self,
        config: CameraConfig,
        device: Device,
        agent: PaperAgent,
        estimate: Estimator,
        rng: np.random.Generator,
        max_step_duration_s: float = MAX_STEP_DURATION_S,
    ) -> None:
        """A frame captured more than `max_step_duration_s` after a step is not used as the reward of that step."""
        self.quality: float | None = None
        self._config = config
        self._device = device
        self._agent = agent
        self._estimate = estimate
        self._rng = rng
        self._max_step_duration_s = max_step_duration_s
        self._activity = ActivityTimer(TUNING.activity_timeout_polls)
        self._expected_settings: Settings | None = None
        """The settings that the previous step should have produced, or None if no step is in progress."""
        self._stepped_at_s = 0.0

    def step(self, observation: Observation) -> Decision:
        """Scores the frame as the previous action's reward, and returns the decision to write the agent's next step or
        to hold.

        It takes no step while settings settle, tuning is paused or blocked, or a subject is present. In observe mode it
        only reports the write.
        """
        # Without this wait, a short interval would read the reward from a frame taken before the step.
        remaining_s = self._config.settle_s - observation.settings_age_s
        if remaining_s > 0 and not observation.pause:
            return create_settling_wait(remaining_s)
        quality = self._estimate([create_views(observation.image)])[0].quality
        self.quality = quality
        self._finish_previous_step(observation)
        self._activity.add_poll(is_active=observation.is_subject_active)
        if blocking_event := observation.pause or observation.schedule_block:
            return Decision(blocking_event)
        if self._activity.should_wait:
            return SUBJECT_WAIT

        measurements = measure_image(observation.image, create_interest_mask(self._config.ignore, observation.image))
        actions = create_action_space(self._device, observation.allowed_values)
        adjustment = self._device.get_adjustment(observation.settings)
        new_adjustment = self._agent.step(adjustment, measurements, quality, actions, self._rng)
        self._stepped_at_s = observation.time_s
        if new_adjustment == adjustment:
            self._expected_settings = observation.settings
            return Decision(Event(EventKind.HOLDING, ReasonCode.PAPER_STEP, "The agent chose no change."))
        settings = observation.settings | self._device.get_image_values(new_adjustment, observation.baseline)
        self._expected_settings = settings
        if observation.is_observe_mode:
            change = format_change(dict(observation.settings), dict(settings))
            return Decision(Event(EventKind.WOULD_WRITE, ReasonCode.PAPER_STEP, f"Would set {change}."))
        message = f"The agent's next step, at quality {quality:.0f}."
        return Decision(Event(EventKind.WRITE, ReasonCode.PAPER_STEP, message), settings=settings)

    def get_assessment(self, settings: Settings, baseline: Settings) -> Assessment:
        """Returns `UNASSESSED`, because this policy never compares its settings with the baseline."""
        return UNASSESSED

    def abort_write(self, *, was_refused: bool = False) -> bool:
        """Abandons the current step. Returns False, because this policy never undoes a write."""
        self._expected_settings = None
        return False

    def resume(self) -> None:
        """Abandons the current step, so that the next frame is not used as its reward."""
        self._expected_settings = None

    def _finish_previous_step(self, observation: Observation) -> None:
        """Adds the previous step's duration to the agent's age, or discards it if this frame is not its result."""
        duration_s = observation.time_s - self._stepped_at_s
        if self._expected_settings == observation.settings and duration_s <= self._max_step_duration_s:
            self._agent.age_s += duration_s
        else:
            self._agent.discard_previous_step()
        self._expected_settings = None
