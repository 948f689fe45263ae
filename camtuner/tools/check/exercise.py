"""Changes each control by a small step, measures whether and how soon the image responds, and restores the control."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice

from camtuner.agent.image_actions import STEP_PERCENT
from camtuner.cameras.base import Camera, CameraError, DeviceBusyError, LoginRefusedError, SettingRefusedError
from camtuner.config.tuning import TUNING
from camtuner.core.clock import Clock
from camtuner.core.controls.device import strip_annotation
from camtuner.core.controls.ids import ALL_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.core.controls.shutter import is_plate_time, parse_shutter_s
from camtuner.core.controls.values import Value, get_active_values
from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.response import ResponseModel
from camtuner.guard.commands import Guard
from camtuner.guard.writer import ControlUnusableError, SettingsWriter, WriteIgnoredError
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import has_motion
from camtuner.tools.check.image_response import ReferenceImage, TileStatistics, measure_tiles

SAMPLE_FRAME_COUNT = 6
"""Number of frames that are captured before, during and after each change."""
SAMPLE_TIMEOUT_S = 30
MIN_RESPONSE_ATTEMPT_COUNT = 4
"""The number of captures for which a response is awaited, however long each takes."""


@dataclass(frozen=True)
class ExerciseResult:
    """The result of exercising one control. The field names are `--json` keys."""

    control: str
    old: Value | None
    """The baseline value, or None if the camera does not offer the control."""
    new: Value | None
    """The value that was tried, or None if the control was skipped."""
    result: str
    """A description of what happened, for the user."""
    delay_s: float | None = None
    """Time from the write until the image changed, or None if no change was confirmed."""


def exercise_controls(
    guard: Guard, camera: Camera, clock: Clock, settle_s: float, report_result: Callable[[ExerciseResult], None]
) -> None:
    """Changes and restores each control of `camera` in turn, and passes each result to `report_result`.

    Each of `ALL_CONTROLS` gets a result, even if an error or an interrupt ends the exercise. Every write goes through
    `guard`, so after a crash the baseline settings are restored in the usual way.
    """
    writer = guard.get_writer()
    sampler = _FrameSampler(camera, clock, settle_s)
    pending_names = list(ALL_CONTROLS)
    with writer.suspend_budget():
        guard.restore_baseline(ReasonCode.LEFT_OVER, "The exercise starts from your settings.")
        try:
            while pending_names:
                result = _exercise_control(pending_names[0], writer, sampler, clock)
                pending_names.pop(0)
                report_result(result)
        finally:
            try:
                guard.release_camera(ReasonCode.EXERCISE, "The exercise is over.")
            finally:
                baseline = get_active_values(writer.ownership.baseline)
                for name in pending_names:
                    report_result(
                        ExerciseResult(name, baseline.get(name), None, "not tested: the exercise ended early")
                    )


class _FrameSampler:
    """Captures frames for the exercise. Each timeout allows a minimum number of captures, for slow streams."""

    def __init__(self, camera: Camera, clock: Clock, settle_s: float) -> None:
        self.settle_s = settle_s
        self._camera = camera
        self._clock = clock
        self._last_error: CameraError | None = None
        self._has_last_capture_failed = False

    def capture_sample(self) -> list[TileStatistics]:
        """Returns the statistics of `SAMPLE_FRAME_COUNT` frames. Raises `CameraError` if too many captures fail."""
        images = islice(self._iter_images(SAMPLE_TIMEOUT_S, 2 * SAMPLE_FRAME_COUNT), SAMPLE_FRAME_COUNT)
        frames = [measure_tiles(image) for image in images]
        if len(frames) < SAMPLE_FRAME_COUNT:
            raise CameraError(f"The camera gives too few frames for the exercise. {self._last_error}")
        return frames

    def wait_for_change(self, reference: ReferenceImage, timeout_s: float) -> float | None:
        """Returns the monotonic time at which the image began to differ from `reference`, or None if it did not.

        If `timeout_s` ends without frames, as it may after a switch of WDR, it starts once more when they return.
        Raises `CameraError` if they do not.
        """
        change_time_s = self._find_change_time_s(reference, timeout_s)
        if change_time_s is None and self._has_last_capture_failed:
            self.capture_sample()
            return self._find_change_time_s(reference, timeout_s)
        return change_time_s

    def wait_for_still_view(self) -> None:
        """Returns when nothing moves between two frames, or after `SAMPLE_TIMEOUT_S`."""
        frames: list[Frame] = []
        for image in self._iter_images(SAMPLE_TIMEOUT_S, 2):
            frames = [*frames[-1:], Frame(image, NEUTRAL_ADJUSTMENT, ResponseModel())]
            if len(frames) == 2 and frames[0].shape == frames[1].shape and not has_motion(frames):
                return

    def _find_change_time_s(self, reference: ReferenceImage, timeout_s: float) -> float | None:
        """Returns the time of the first of two consecutive frames that differ from `reference`, or None on timeout."""
        change_time_s = None
        for image in self._iter_images(timeout_s, MIN_RESPONSE_ATTEMPT_COUNT):
            if not reference.differs_from(measure_tiles(image)):
                change_time_s = None
            elif change_time_s is not None:
                return change_time_s
            else:
                change_time_s = self._clock.monotonic()
        return None

    def _iter_images(self, timeout_s: float, min_attempt_count: int) -> Iterator[BgrImage]:
        """Yields images for `timeout_s`, and for at least `min_attempt_count` captures. It skips those that fail."""
        deadline_s = self._clock.monotonic() + timeout_s
        for attempt_index in count():
            if attempt_index >= min_attempt_count and self._clock.monotonic() >= deadline_s:
                return
            self._has_last_capture_failed = False
            try:
                yield self._camera.capture_frame()
            except LoginRefusedError:
                raise
            except CameraError as error:
                self._last_error = error
                self._has_last_capture_failed = True
            self._clock.sleep(self.settle_s / SAMPLE_FRAME_COUNT)


def _exercise_control(name: str, writer: SettingsWriter, sampler: _FrameSampler, clock: Clock) -> ExerciseResult:
    """Changes the control `name` by one step, waits for the image to respond, and restores the control.

    Returns an `ExerciseResult` with the outcome and its delay, or the reason that the control was skipped. Raises
    `CamtunerError` if the camera gives too few frames, or if the guard does not make the write.
    """
    old_value = get_active_values(writer.ownership.baseline).get(name)
    is_offered = old_value is not None and name in writer.device.controls
    new_value = _choose_test_value(name, old_value, writer) if old_value is not None and is_offered else None
    if new_value is None:
        return ExerciseResult(name, old_value, None, f"not tried: {_describe_skip(name, writer)}")
    if name == "wdr":
        sampler.wait_for_still_view()  # A switch can drop the frames that show a subject.
    reference = ReferenceImage(sampler.capture_sample())
    timeout_s = TUNING.exposure_timeout_multiple * sampler.settle_s
    try:
        if not writer.apply_change({name: new_value}, ReasonCode.EXERCISE, "`check --exercise` tries it."):
            pause = writer.find_pause()
            raise CamtunerError(pause.reason if pause else "Somebody else changed the settings. Run it again.")
        write_time_s = clock.monotonic()
        change_time_s = sampler.wait_for_change(reference, timeout_s)
        changed_frames = [] if change_time_s is None else sampler.capture_sample()
    except (ControlUnusableError, SettingRefusedError, WriteIgnoredError):
        return ExerciseResult(name, old_value, new_value, "the camera did not take it")
    except DeviceBusyError:
        return ExerciseResult(name, old_value, new_value, "not tested: the camera was busy, so run it again")
    finally:
        writer.undo_change(ReasonCode.EXERCISE, "The exercise puts it back.")
    if change_time_s is None:
        return ExerciseResult(name, old_value, new_value, f"stored, but the picture did not show it in {timeout_s:g} s")
    delay_s = change_time_s - write_time_s
    clock.sleep(delay_s + 2 * sampler.settle_s)
    if not reference.confirms_response(changed_frames, sampler.capture_sample()):
        message = "stored, but the picture did not change and return with it, so the light or the view may have changed"
        return ExerciseResult(name, old_value, new_value, message)
    return ExerciseResult(name, old_value, new_value, "the picture followed", round(delay_s, 1))


def _describe_skip(name: str, writer: SettingsWriter) -> str:
    """Returns the reason that the control `name` has no test value, as a phrase."""
    device = writer.device
    if reason := device.untunable_reasons.get(name):
        return reason.removesuffix(".")
    if name not in device.controls:
        return "the camera does not offer it"
    if name in writer.config.locked:
        return "it is in `locked`"
    if name in writer.config.ranges:
        return "its entry in `ranges` allows no step from your value"
    baseline = get_active_values(writer.ownership.baseline)
    if device.is_control_ignored(name, baseline):
        return "the camera applies it only together with a shutter limit, and your exposure mode has none"
    excluded_name = device.controls[name].excludes
    if excluded_name and baseline.get(excluded_name, "off") != "off":
        return f"the camera cannot combine it with {excluded_name}, which is on"
    if name == "shutter":
        return "camtuner sets only times that are shorter than yours, and there is none"
    return "camtuner would not change it from this value"


def _choose_test_value(name: str, current_value: Value, writer: SettingsWriter) -> Value | None:
    """Returns the value of control `name` after the smallest step that tuning would take, or None if it has none."""
    baseline = get_active_values(writer.ownership.baseline)
    if writer.device.is_control_ignored(name, baseline):
        return None
    control = writer.device.controls[name]
    candidates: list[Value]
    if name == "shutter":
        candidates = sorted(control.values, key=parse_shutter_s, reverse=True)
        if not writer.config.reads_plates:
            candidates = [value for value in candidates if not is_plate_time(parse_shutter_s(value))]
    elif isinstance(current_value, str):
        is_excluded = baseline.get(control.excludes or "", "off") != "off"
        candidates = ["on", "off"] if not is_excluded and strip_annotation(current_value) in ("on", "off") else []
    else:
        current_percent = control.to_percent(current_value)
        candidates = [
            control.find_nearest_value(min(max(current_percent + step, 0), 100))
            for step in (STEP_PERCENT, -STEP_PERCENT)
        ]
    for candidate in candidates:
        if candidate != strip_annotation(current_value) and writer.is_allowed(name, candidate):
            return candidate
    return None
