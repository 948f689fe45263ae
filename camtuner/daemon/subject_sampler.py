"""Feeds one device's `SubjectModel` from its polls, from bursts of frames and from Frigate."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from camtuner.cameras.base import CameraError, RequestRefusedError
from camtuner.cameras.frames.bursts import read_snapshot_burst
from camtuner.cameras.frames.monochrome import detect_monochrome
from camtuner.core.imaging.images import BgrImage, Mask, to_grey
from camtuner.daemon.context import CameraContext
from camtuner.daemon.memory import release_free_memory
from camtuner.daemon.subject_state import load_subject_history, save_subject_history
from camtuner.guard.writer import SettingsWriter
from camtuner.scene.reward import SubjectReward
from camtuner.scene.subjects.burst_analysis import BurstAnalyzer
from camtuner.scene.subjects.estimate import (
    CARRIERS,
    PRIOR_ESTIMATES,
    Subject,
    SubjectEstimate,
    SubjectEstimates,
    get_analytic_subject,
)
from camtuner.scene.subjects.frames import Levels, TimedFrame, has_local_change, reduce_image
from camtuner.scene.subjects.metering import MeteringProgress, measure_scene_level
from camtuner.scene.subjects.model import SubjectModel
from camtuner.scene.subjects.plate_tracks import PlateFinder, PlateMeasurement
from camtuner.scene.subjects.regions import create_analysis_mask
from camtuner.scene.subjects.schedule import BurstSchedule, has_precise_speed
from camtuner.scene.subjects.summary import serialize_subjects
from camtuner.scene.subjects.tracks import Box, Track
from camtuner.scene.subjects.view import ViewDescriptor, ViewState

SAVE_INTERVAL_S = 60.0
FRIGATE_PRIORITY_S = 600.0
"""For this long after a track from Frigate, bursts only meter plates, since they would count its subjects again."""
FRIGATE_MEASURING_S = 10.0
"""After a new subject from Frigate, another is expected for this long."""


class _ColourFrame(NamedTuple):
    """The middle frame of a complete burst, in which subjects are segmented, and the Unix time of its capture."""

    image: BgrImage
    at_s: float


class SubjectSampler:
    """Measures the speed, size and position of one camera's subjects, and maintains its `SubjectModel`."""

    def __init__(self, context: CameraContext, writer: SettingsWriter) -> None:
        """Loads the stored subject model of the device of `writer`.

        `context.camera` must not be the session's `FreezeDetectingCamera`, which would count burst frames as polls.
        """
        config = context.config
        self._context = context
        self._writer = writer
        self._model = SubjectModel(load_subject_history(context.store, writer.record), config.ignore)
        self._subjects = {get_analytic_subject(analytic) for analytic in config.analytic_weights}
        self._subjects |= {CARRIERS[subject] for subject in self._subjects if subject in CARRIERS}
        self._read_burst = context.read_burst or partial(
            read_snapshot_burst, context.camera.capture_frame, context.clock
        )
        self._schedule = BurstSchedule()
        self._analyzer = BurstAnalyzer()
        self._metering = MeteringProgress()
        self._previous_levels: Levels | None = None
        self._previous_poll_s = -math.inf
        self._has_motion = False
        self._frigate_track_at_s: dict[Subject, float] = {}
        self._frigate_subject_at_s = -math.inf
        self._saved_at_s = -math.inf
        self._has_stored_records = bool(self._model.history.records)
        self._frame_size_px = (0, 0)
        """The width and the height of the latest poll's frame."""
        self._published_inputs: tuple[SubjectEstimates, tuple[int, int]] | None = None

    @property
    def estimates(self) -> SubjectEstimates:
        """The current estimate for each kind of subject, or the priors under `policy: paper`."""
        return self._model.get_estimates(self._writer.saver.time_s) if self._is_enabled else PRIOR_ESTIMATES

    @property
    def is_measuring(self) -> bool:
        """Whether no tuned subject has a useful estimate yet, and current motion is likely to yield measurements."""
        if not self._has_tunable_limit or any(map(has_precise_speed, self._list_tuned_estimates())):
            return False
        if self._context.clock.monotonic() - self._frigate_subject_at_s < FRIGATE_MEASURING_S:
            return self._context.has_movement()
        return self._has_motion and self._schedule.is_productive

    @property
    def is_metering(self) -> bool:
        """Whether no unclipped plate has been metered in this kind of light, and current motion may show one."""
        is_productive = self._has_motion and self._schedule.is_productive
        return self._needs_metering and is_productive and not self._model.has_plate_luminance

    @property
    def is_burst_due(self) -> bool:
        """Whether to capture a burst of frames now: there is motion, the settings have settled, and one is due."""
        now_s = self._context.clock.monotonic()
        is_settled = now_s - self._writer.monitor.changed_at_s >= self._context.config.settle_s
        return self._has_motion and is_settled and self._schedule.is_due(now_s)

    @property
    def _is_enabled(self) -> bool:
        """Whether subjects are measured at all. `policy: paper` does not use them."""
        return self._context.config.policy != "paper"

    @property
    def _has_tunable_limit(self) -> bool:
        """Whether a limit that depends on the subjects can be tuned: the shutter's or, for plates, the gain's."""
        can_tune = self._context.config.can_tune_for_subjects(self._writer.device.controls)
        return can_tune and self._context.estimate_exposure is not None

    @property
    def _needs_metering(self) -> bool:
        """Whether the camera reads plates, and too few have been metered under its current settings and light."""
        return self._context.config.reads_plates and not self._metering.is_complete

    def add_poll(self, image: BgrImage) -> None:
        """Processes the `image` of a routine poll: updates the view, adds Frigate's tracks, and detects motion."""
        self._frame_size_px = (image.shape[1], image.shape[0])
        if self._is_enabled:
            self._process_poll(image)
        self._publish_subjects()

    def run_burst(self) -> None:
        """Captures a burst of frames, and adds the tracks of the subjects in it to the model.

        Raises `RequestRefusedError`. Any other `CameraError` only ends the burst, since some cameras fail under rapid
        requests. The frames are discarded if a user command or a stop request is waiting.
        """
        context = self._context
        try:
            frames, colour_frame = self._capture_burst()
        except CameraError:
            self._add_burst_tracks([])
            raise
        if context.is_interrupted():
            return
        if not frames:
            self._add_burst_tracks([])
            return
        with context.open_step():
            reduced_frames = [replace(frame, levels=reduce_image(frame.levels)) for frame in frames]
            tracks = self._analyzer.find_tracks(reduced_frames, self._create_mask(reduced_frames[0].levels.shape))
            plate_tracks, measurements = (
                self._find_plates(frames, reduced_frames) if context.config.reads_plates else ([], [])
            )
        if measurements:
            self._add_plate_levels(measurements, reduced_frames, frames[0].levels.shape)
        self._add_burst_tracks([*tracks, *plate_tracks], has_metered_plate=bool(measurements))
        self._publish_subjects()
        if colour_frame:
            self._publish_burst_frame(colour_frame, tracks)

    def save_model(self, *, is_forced: bool = False) -> None:
        """Saves the subject model if it has changed, at most every `SAVE_INTERVAL_S` unless `is_forced` is set."""
        now_s = self._context.clock.monotonic()
        is_due = is_forced or now_s - self._saved_at_s >= SAVE_INTERVAL_S
        history = self._model.history
        has_data_to_save = bool(history.records or history.plate_luminances) or self._has_stored_records
        if is_due and has_data_to_save and self._model.has_unsaved_changes:
            save_subject_history(self._context.store, self._writer.record, self._model.history)
            self._model.has_unsaved_changes = False
            self._has_stored_records = bool(self._model.history.records)
            self._saved_at_s = now_s

    def _list_tuned_estimates(self) -> list[SubjectEstimate]:
        """Returns the estimates for the kinds of subject that the camera's analytics need, and for their carriers."""
        return [self.estimates[subject] for subject in self._subjects]

    def _process_poll(self, image: BgrImage) -> None:
        """Adds the view in `image` and Frigate's tracks to the model, and detects motion since the previous poll."""
        context = self._context
        now_s = context.clock.monotonic()
        self._model.set_areas(context.get_frigate_areas())
        frigate_tracks = context.pop_frigate_tracks()
        self._has_motion = False
        if not (self._has_tunable_limit or frigate_tracks or self._model.history.records):
            return

        levels = reduce_image(image)
        is_monochrome = detect_monochrome(image)
        if context.config.reads_plates:
            self._update_metering(is_monochrome)
        view = ViewDescriptor.measure(levels, is_monochrome)
        view_state = self._model.add_view(view, self._writer.saver.time_s)
        if view_state == ViewState.MOVED:
            self._schedule = BurstSchedule()
            self._analyzer = BurstAnalyzer()
            if context.live_status:
                context.live_status.comparison_recorder.discard_frames()
        if view_state != ViewState.SUSPECTED_MOVE:
            self._add_frigate_tracks(frigate_tracks)
            self._has_motion = self._detect_motion(levels)
        if self._has_motion:
            self._schedule.add_motion_poll()
        self._previous_levels = levels
        self._previous_poll_s = now_s

    def _publish_subjects(self) -> None:
        """Updates the page's summary of the subjects, if there is a page and the summary's inputs have changed."""
        live_status = self._context.live_status
        if live_status is None:
            return
        estimates = self.estimates
        if self._published_inputs != (estimates, self._frame_size_px):
            self._published_inputs = (estimates, self._frame_size_px)
            history = self._model.history
            live_status.subjects = serialize_subjects(self._subjects, estimates, history, self._frame_size_px)

    def _publish_burst_frame(self, frame: _ColourFrame, tracks: list[Track]) -> None:
        """Offers `frame` to the page's comparison, with the box of the highest ranked of `tracks`, if there are any."""
        live_status = self._context.live_status
        if live_status and tracks:
            track = max(tracks, key=self._rank_track)
            live_status.comparison_recorder.add_burst_frame(frame.image, frame.at_s, _get_middle_box(track))

    def _rank_track(self, track: Track) -> tuple[bool, bool, float]:
        """Returns a sort key that prefers a tuned kind of subject, then one that no edge cuts off, then a tall one."""
        is_whole = all(0 < coordinate < 1 for coordinate in _get_middle_box(track))
        return track.subject in self._subjects, is_whole, track.height

    def _capture_burst(self) -> tuple[list[TimedFrame], _ColourFrame | None]:
        """Returns the frames of one burst, in grey. They keep their full size only if plates must be located.

        If there is a page, it also returns the middle frame in colour, unless its size differs from a poll's. It then
        comes from another stream, and is not comparable.
        """
        context = self._context
        convert_image = to_grey if context.config.reads_plates else reduce_image
        intervals_s = self._schedule.intervals_s
        middle_index = (len(intervals_s) + 1) // 2
        middle_image = None
        frames: list[TimedFrame] = []
        try:
            for frame in self._read_burst(intervals_s, context.is_interrupted):
                if context.live_status and len(frames) == middle_index:
                    middle_image = frame.image
                frames.append(TimedFrame(convert_image(frame.image), frame.time_s, frame.time_error_s))
        except RequestRefusedError:
            raise
        except CameraError:
            self._writer.monitor.is_continuous = False  # The camera may be restarting, which the next poll detects.
        if middle_image is None or len(frames) // 2 != middle_index or middle_image.shape[1::-1] != self._frame_size_px:
            return frames, None
        age_s = frames[-1].time_s - frames[middle_index].time_s
        return frames, _ColourFrame(middle_image, context.clock.now() - age_s)

    def _find_plates(
        self, frames: list[TimedFrame], reduced_frames: list[TimedFrame]
    ) -> tuple[list[Track], list[PlateMeasurement]]:
        """Returns the tracks and the brightness of the plates that move in the full-size `frames`."""
        # The burst's colour frames and the locator's buffers differ in size, so neither reuses the other's pages.
        release_free_memory()
        finder = PlateFinder(self._create_mask)
        for frame, reduced_frame in zip(frames, reduced_frames, strict=True):
            finder.add_frame(frame.levels, reduced_frame)
        release_free_memory()
        return finder.find_plates()

    def _list_frigate_subjects(self) -> list[Subject]:
        """Returns the tuned kinds of subject that Frigate has tracked within `FRIGATE_PRIORITY_S`."""
        now_s = self._context.clock.monotonic()
        return [subject for subject, time_s in self._frigate_track_at_s.items() if now_s - time_s < FRIGATE_PRIORITY_S]

    def _update_metering(self, is_monochrome: bool | None) -> None:
        """Tracks whether the light is infrared, and makes a burst due if that or the settings have changed."""
        has_light_changed = is_monochrome is not None and self._model.set_infrared(is_infrared=is_monochrome)
        if self._metering.restart_on_change(self._writer.monitor.changed_at_s, has_light_changed=has_light_changed):
            self._schedule.reset_delay()

    def _add_plate_levels(
        self, measurements: list[PlateMeasurement], frames: list[TimedFrame], shape: tuple[int, ...]
    ) -> None:
        """Adds the brightness of each of `measurements` to the model. `shape` is the full size of their `frames`."""
        position_weights = SubjectReward(self._context.config.analytic_weights, self.estimates).get_position_weights()
        scene_level = measure_scene_level(frames, shape, self._create_mask(frames[0].levels.shape), position_weights)
        for measurement in measurements:
            self._model.add_plate_level(measurement.white_level, scene_level)
        self._metering.plate_count += len(measurements)

    def _create_mask(self, shape: tuple[int, ...]) -> Mask:
        """Returns a mask with `shape`, which is false in the `ignore` areas and in Frigate's motion masks."""
        areas = self._context.get_frigate_areas().values()
        motion_masks = {polygon for area in areas for polygon in area.motion_masks}
        return create_analysis_mask(shape, self._context.config.ignore, tuple(motion_masks))

    def _detect_motion(self, levels: Levels) -> bool:
        """Returns whether the reduced image `levels` differs locally from that of the previous poll.

        Returns False without comparing them if no burst could follow.
        """
        now_s = self._context.clock.monotonic()
        is_redundant = bool(self._list_frigate_subjects()) and not self._needs_metering
        if is_redundant or not (self._has_tunable_limit and self._schedule.is_due(now_s)):
            return False
        if self._previous_levels is None or self._previous_poll_s < self._writer.monitor.changed_at_s:
            return False
        return has_local_change(self._previous_levels, levels, self._create_mask(levels.shape))

    def _add_frigate_tracks(self, tracks: list[Track]) -> None:
        """Adds Frigate's `tracks` to the subject model.

        For the kinds of subject that the camera is tuned for, it also stores the times of the latest track and the
        latest new subject.
        """
        now_s = self._context.clock.monotonic()
        self._frigate_track_at_s |= {track.subject: now_s for track in tracks if track.subject in self._subjects}
        if self._subjects.intersection(self._model.add_tracks(tracks, self._writer.saver.time_s)):
            self._frigate_subject_at_s = now_s

    def _add_burst_tracks(self, tracks: list[Track], *, has_metered_plate: bool = False) -> None:
        """Adds the `tracks` of one burst to the model, and reports the burst's result to the burst schedule.

        `has_metered_plate` is whether the burst metered a plate.
        """
        frigate_subjects = self._list_frigate_subjects()
        tracks = [track for track in tracks if track.subject not in frigate_subjects]
        new_subjects = self._model.add_tracks(tracks, self._writer.saver.time_s)
        needs_metering = self._needs_metering
        self._schedule.add_burst(
            self._context.clock.monotonic(),
            [] if needs_metering else self._list_tuned_estimates(),
            has_track=has_metered_plate or any(track.subject in self._subjects for track in tracks),
            has_new_subject=(has_metered_plate and needs_metering) or not self._subjects.isdisjoint(new_subjects),
        )


def _get_middle_box(track: Track) -> Box:
    """Returns the box of a burst's `track` in the burst's middle frame, clamped to that frame."""
    box = track.boxes[len(track.boxes) // 2]
    return Box(*(min(max(float(coordinate), 0.0), 1.0) for coordinate in box))
