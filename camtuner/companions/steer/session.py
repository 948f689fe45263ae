"""Feeds the operator's head pose to the watchdog frame by frame, and holds the state that the web page displays."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from camtuner.companions.steer.centre import COUNTDOWN_S, is_plausible_centre
from camtuner.companions.steer.head_tracker import HeadReading, HeadTracker
from camtuner.companions.steer.intent import SteeringIntent
from camtuner.companions.steer.preferences import Preferences
from camtuner.companions.steer.ptz_controller import INPUT_TIMEOUT_S
from camtuner.companions.steer.watchdog import Watchdog
from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.images import BgrImage

RECENTRE_TIMEOUT_S = 10
"""Maximum wait for a new centre pose, including restarts of the countdown."""
MIN_PROMPT_INTERVAL_S = 0.5
"""Minimum time between two printed prompts, so that a pose near a threshold does not flood the terminal."""
CENTRE_SET_MESSAGE = "The centre is set. Turn your head to move the camera."


class SteeringSession:
    """The head tracking state and preferences of one operator, shared by the frame loop and the web page."""

    def __init__(self, preferences_path: Path, print_message: Callable[[str], None]) -> None:
        """Loads the preferences. A saved centre pose that is implausible is reported and not used."""
        self._preferences_path = preferences_path
        self._print_message = print_message
        self._tracker = HeadTracker()
        self._lock = threading.Condition()
        """Guards `intent`, and is notified after each frame."""
        preferences = Preferences.load(preferences_path)
        if preferences.neutral and not is_plausible_centre(preferences.neutral):
            print_message("Your saved centre is turned too far from the webcam, so it is not used. Save a new one.")
            preferences = preferences.model_copy(update={"neutral": None})
        self.intent = SteeringIntent(preferences)
        self._printed_prompt = ""
        self._prompt_time_s = 0.0
        self.latest_reading: HeadReading | None = None
        self._reading_time_s = 0.0

    @property
    def has_stalled(self) -> bool:
        """Whether no frame has been processed for longer than `INPUT_TIMEOUT_S`."""
        return time.monotonic() - self._reading_time_s > INPUT_TIMEOUT_S

    def run(self, frames: Iterable[BgrImage], watchdog: Watchdog) -> None:
        """Tracks the head in each of `frames`, and sends the resulting camera direction to `watchdog`."""
        for frame in frames:
            self.latest_reading = self._tracker.track_head(frame)
            self._reading_time_s = time.monotonic()
            with self._lock:
                direction = self.intent.update_direction(self.latest_reading.pose, self._reading_time_s)
                turn_classes = self.intent.turn_classes
                prompt = self.intent.centre_prompt or CENTRE_SET_MESSAGE
                self._lock.notify_all()
            watchdog.send_direction(direction, turn_classes)
            self._print_prompt(prompt)

    def calibrate_centre_pose(self) -> None:
        """Suspends steering, blocks until a countdown has found a new centre pose, and saves that pose.

        Raises `CamtunerError` after `RECENTRE_TIMEOUT_S`. Steering then needs a countdown, as it does at start-up.
        """
        with self._lock:
            self.intent.start_countdown(None)
            centre_pose = self._lock.wait_for(lambda: self.intent.centre_pose, RECENTRE_TIMEOUT_S)
            if centre_pose is None:
                self.intent.start_countdown(self.intent.preferences.neutral)
                raise CamtunerError(
                    f"No centre was saved: you did not face the webcam steadily for {COUNTDOWN_S} s. Try again."
                )
        self.update_preferences(neutral=centre_pose)

    def update_preferences(self, **changes: object) -> None:
        """Applies `changes` to the steering preferences, stops the current move, and saves them to disk."""
        with self._lock:
            self.intent.set_preferences(self.intent.preferences.model_copy(update=changes))
        self.intent.preferences.save(self._preferences_path)

    def _print_prompt(self, prompt: str) -> None:
        """Prints `prompt` if it differs from the last one printed, and that is `MIN_PROMPT_INTERVAL_S` old."""
        if prompt != self._printed_prompt and self._reading_time_s - self._prompt_time_s >= MIN_PROMPT_INTERVAL_S:
            self._printed_prompt = prompt
            self._prompt_time_s = self._reading_time_s
            self._print_message(prompt)
