"""The reference methods that set the image controls without an estimator: a servo and two searches."""

from collections.abc import Callable

import numpy as np

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.images import to_grey
from camtuner.guard.commands import Guard
from camtuner.tools.bench.decision_loop import DecisionStep
from camtuner.tools.bench.oracle import SearchResult
from camtuner.tools.bench.simulation import Simulation

SERVO_TARGET_MEAN_LEVEL = 115
SERVO_TARGET_STD_LEVELS = 55
SERVO_MAX_STEP_PERCENT = 10
SERVO_DEAD_BANDS_PERCENT = (3, 4)
"""The minimum steps of brightness and of contrast that the servo takes, in percent of the control's range."""
BRISQUE_INTERVAL_S = 3600


def start_servo(simulation: Simulation) -> DecisionStep:
    """Returns a decision step that moves brightness and contrast towards a target mean and standard deviation."""
    camera = simulation.camera

    def choose_adjustment() -> ImageAdjustment:
        """Returns the current adjustment plus one proportional step, from the grey levels of a new snapshot."""
        levels = to_grey(camera.capture_frame())
        brightness_error = (SERVO_TARGET_MEAN_LEVEL - levels.mean()) / 5
        contrast_error = (SERVO_TARGET_STD_LEVELS - levels.std()) / 2
        errors = np.array([brightness_error, contrast_error])
        is_outside_dead_band = np.abs(errors) >= SERVO_DEAD_BANDS_PERCENT
        steps = np.where(is_outside_dead_band, errors.clip(-SERVO_MAX_STEP_PERCENT, SERVO_MAX_STEP_PERCENT), 0)
        brightness, contrast = np.rint(camera.adjustment[:2] + steps).clip(0, 100).astype(int).tolist()
        return camera.adjustment._replace(brightness=brightness, contrast=contrast)

    return _start_writer(simulation, choose_adjustment)


def start_brisque_search(simulation: Simulation) -> DecisionStep:
    """Returns a decision step that searches each hour for the image adjustment with the best BRISQUE image quality
    score, and writes it.
    """
    search = simulation.episode.oracle.search_brisque
    return _start_search(simulation, search, lambda time_s: time_s // BRISQUE_INTERVAL_S)


def start_confidence_search(simulation: Simulation) -> DecisionStep:
    """Returns a decision step that, whenever the lighting changes, searches for the image adjustment with the
    detector's highest summed confidence and writes it.
    """
    episode = simulation.episode
    return _start_search(simulation, episode.oracle.search_confidence, episode.site.lighting_schedule.get_weather)


def _start_search(
    simulation: Simulation, search: Callable[[float], SearchResult], get_trigger: Callable[[float], object]
) -> DecisionStep:
    """Returns a decision step that runs `search` whenever `get_trigger` returns a new value for the current time.

    The step writes the latest search's adjustment to the camera if the camera has another.
    """
    previous_trigger = None
    adjustment = simulation.camera.adjustment

    def choose_adjustment() -> ImageAdjustment:
        """Returns the result of the latest search, after searching again if the trigger value has changed."""
        nonlocal previous_trigger, adjustment
        time_s = simulation.clock.now_s
        trigger = get_trigger(time_s)
        if trigger != previous_trigger:
            previous_trigger = trigger
            adjustment, call_count = search(time_s)
            simulation.add_calls(call_count)
        return adjustment

    return _start_writer(simulation, choose_adjustment)


def _start_writer(simulation: Simulation, choose_adjustment: Callable[[], ImageAdjustment]) -> DecisionStep:
    """Returns a decision step that writes the result of `choose_adjustment` through the guard, within its budget."""
    context = simulation.context
    writer = Guard(context.config, context.camera, context.store, context.clock).get_writer()

    def write_adjustment() -> None:
        """Chooses an adjustment, and writes it if it differs from the camera's current one."""
        adjustment = choose_adjustment()
        if adjustment != simulation.camera.adjustment:
            writer.apply_change(adjustment._asdict(), ReasonCode.EXPECTED_GAIN, "A baseline's choice.")

    return write_adjustment
