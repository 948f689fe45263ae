"""Fits the model of the camera's response to a trial's frames, unless the scene changed during the trial."""

from collections.abc import Sequence
from dataclasses import replace

from camtuner.agent.exposure_actions import get_shutter_limit_s
from camtuner.config.tuning import TUNING
from camtuner.control.context import Trial
from camtuner.control.memory import WriteGroup, get_action_group
from camtuner.control.settling import SettlingMonitor
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.change_detection import has_view_changed
from camtuner.scene.overlays import OverlayDetector
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import TONE_FIELDS, FrameStatistics

UNEXPLAINED_MESSAGE = "The image does not match the write's predicted effect, so the lighting may have changed."


class SceneChangedError(Exception):
    """Raised if the frames before and after a write are not comparable, because something else changed too."""


def update_response_model(trial: Trial, monitor: SettlingMonitor, overlays: OverlayDetector) -> None:
    """Updates the camera's response model, settling time and `overlays` from the frames before and after `trial`.

    Raises `SceneChangedError`, and leaves the model unchanged, if the write does not explain the difference between the
    frames. An exposure trial gets only that check.
    """
    before = trial.context.frames
    after = monitor.applied_frames
    if after[-1].shape != before[-1].shape:
        raise SceneChangedError("The camera was reconfigured meanwhile.")
    if _has_camera_moved(trial, after):
        raise SceneChangedError("The camera moved meanwhile.")
    if get_action_group(trial.action) == WriteGroup.EXPOSURE:
        _check_no_infrared_switch(before[-1], after[-1])
        _check_level_after_shutter_write(trial, FrameStatistics.measure(after[-2:]))
        return

    overlays.fit_mask([frame.image for frame in before], [frame.image for frame in after])
    overlay_mask = overlays.find_mask(after[-1].image)
    before = [replace(frame, overlay_mask=overlay_mask) for frame in before]
    after = [replace(frame, overlay_mask=overlay_mask) for frame in after]
    model = trial.context.camera.model
    calibration = model.calibration.with_observed_write(
        before, after, replace(monitor.peak_frame, overlay_mask=overlay_mask)
    )

    predicted_after = _predict_frame(before[-1], after[-1], calibration.response)
    predicted_before = _predict_frame(after[-1], before[-1], calibration.response)
    _check_no_infrared_switch(predicted_after, after[-1])
    # Clipped areas cannot be previewed, so a match in either direction is enough.
    is_explained = _matches_tones(predicted_after, after) or _matches_tones(predicted_before, before)
    if trial.candidate.is_previewable and not is_explained:
        raise SceneChangedError(UNEXPLAINED_MESSAGE)

    if monitor.measured_settle_s is not None:
        calibration = calibration.model_copy(update={"settled_s": monitor.measured_settle_s})
    model.calibration = calibration
    model.has_unsaved_changes = True


def _has_camera_moved(trial: Trial, frames: Sequence[Frame]) -> bool:
    """Returns whether `frames`, which follow `trial`, all show another view than the frames before it."""
    earlier_views = [frame.signature for frame in trial.context.frames]
    later_views = [frame.signature for frame in frames]
    if trial.context.camera.config.may_go_dark and not has_view_changed(earlier_views[-1], later_views):
        return False  # Dark frames that are mostly noise resemble no view, not even each other.
    return all(has_view_changed(view, earlier_views) for view in later_views)


def _predict_frame(source: Frame, target: Frame, response: ResponseModel) -> Frame:
    """Returns a preview of `source` under the adjustment of `target`."""
    image = source.with_response(response).render_preview(target.adjustment)
    return Frame(image, target.adjustment, response, source.overlay_mask, source.interest_mask)


def _check_no_infrared_switch(expected: Frame, actual: Frame) -> None:
    """Raises `SceneChangedError` if `expected` has colour and `actual` has none.

    A write can reduce the colour, but only the infrared mode removes all of it.
    """
    if expected.image_metrics.colour > TUNING.min_colourfulness > 10 * actual.image_metrics.colour:
        raise SceneChangedError("The camera switched to infrared meanwhile.")


def _check_level_after_shutter_write(trial: Trial, statistics: FrameStatistics) -> None:
    """Raises `SceneChangedError` if the mean level in `statistics` is impossible for the trial's shutter change.

    A shorter limit cannot brighten the image, nor darken it by more than the ratio of the shutter times.
    """
    old_settings = trial.context.observation.settings
    new_settings = trial.candidate.settings
    if "shutter" not in new_settings.get_changes(old_settings):
        return
    light_ratio = get_shutter_limit_s(new_settings) / get_shutter_limit_s(old_settings)
    old_statistics = trial.context.statistics
    is_brighter = (
        statistics.level > old_statistics.level
        and statistics.get_distance(old_statistics, ["level"]) >= TUNING.steady_distance
    )
    can_brighten = light_ratio > 1 or new_settings.get("gain") != old_settings.get("gain")
    is_too_dark = light_ratio < 1 and statistics.level < light_ratio * old_statistics.level / TUNING.constraint_margin
    if is_too_dark or (is_brighter and not can_brighten):
        raise SceneChangedError(UNEXPLAINED_MESSAGE)


def _matches_tones(predicted: Frame, frames: Sequence[Frame]) -> bool:
    """Returns whether the tones of the `predicted` frame are within `TUNING.mismatch_distance` of any of `frames`."""
    statistics = FrameStatistics.measure([predicted])
    distances = (statistics.get_distance(FrameStatistics.measure([frame]), TONE_FIELDS) for frame in frames)
    return min(distances) < TUNING.mismatch_distance
