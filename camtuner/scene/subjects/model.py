"""Accumulates the subjects measured on one camera, and estimates their speed, height and position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from camtuner.config.camera import Region
from camtuner.scene.subjects.estimate import CARRIERS, PRIOR_ESTIMATES, Subject, SubjectEstimate, SubjectEstimates
from camtuner.scene.subjects.luminance import MAX_SAMPLE_COUNT, LuminanceSample, estimate_luminance
from camtuner.scene.subjects.posterior import compute_posterior, derive_prior
from camtuner.scene.subjects.regions import WHOLE_VIEW, DetectionAreas, compute_position_weights, is_ignored
from camtuner.scene.subjects.tracks import MAX_TRACK_SPEED, Box, Track
from camtuner.scene.subjects.view import ViewDescriptor, ViewMonitor, ViewState

HALF_LIFE_S = 14 * 86400.0
"""The age at which a record's weight has halved. It is long enough to span weekdays, weekends and a holiday."""
MAX_AGE_S = 6 * HALF_LIFE_S
MAX_RECORD_COUNT = 150
"""The maximum number of records for each kind of subject. Beyond it, only the systematic error remains."""
MAX_BOX_COUNT = 6
ESTIMATE_LIFETIME_S = 3600.0
"""The time for which cached estimates are reused. Decay changes a weight by 0.2% in this time."""
ASSOCIATION_HEIGHTS = 8.0
"""The predicted travel, in subject heights, beyond which a track is no longer matched to new ones.

By then the subject may be anywhere, or out of view.
"""
MAX_ASSOCIATION_S = 600.0
MAX_SPEED_DIFFERENCE_STOPS = 1.5
"""The maximum difference in speed between two tracks of the same subject."""

Source = Literal["bursts", "frigate"]
UnitFraction = Annotated[float, Field(ge=0, le=1)]


class SubjectRecord(BaseModel):
    """One distinct subject. `speed` and `height` are geometric means of its measurements."""

    model_config = ConfigDict(allow_inf_nan=False)

    subject: Subject
    source: Source
    time_s: float
    """Record time of the latest measurement."""
    speed: float = Field(gt=0, le=MAX_TRACK_SPEED)
    height: float = Field(gt=0, le=2)
    boxes: list[tuple[UnitFraction, UnitFraction, UnitFraction, UnitFraction]] = Field(min_length=1)
    measurement_count: int = Field(1, ge=1)


class SubjectHistory(BaseModel):
    """The stored subject records of one camera, and the reference descriptors of the view that they belong to."""

    version: Literal[1] = 1
    records: list[SubjectRecord] = []
    views: list[ViewDescriptor] = []
    plate_luminances: list[LuminanceSample] = []
    """The latest measurements of the plates' brightness, in chronological order."""


@dataclass(frozen=True, eq=False)
class _RecentTrack:
    """The latest track of a subject that may still be in view, and the record that it was added to."""

    track: Track
    record: SubjectRecord


class SubjectModel:
    """Merges one camera's tracks into records of distinct subjects, and computes estimates from the records.

    Every `time_s` is in record time: the camera record's clock, which continues across restarts.
    """

    def __init__(self, history: SubjectHistory | None = None, ignored_regions: Sequence[Region] = ()) -> None:
        self.history = history or SubjectHistory()
        self.has_unsaved_changes = False
        self._ignored_regions = ignored_regions
        self._areas: DetectionAreas = {}
        self._view_monitor = ViewMonitor(self.history.views)
        self._recent_tracks: list[_RecentTrack] = []
        self._estimates: SubjectEstimates | None = None
        self._estimated_at_s = 0.0
        self._is_infrared = False

    @property
    def has_plate_luminance(self) -> bool:
        """Whether an unclipped plate has been metered in the selected kind of light."""
        samples = self.history.plate_luminances
        return any(sample.is_infrared == self._is_infrared and not sample.is_clipped for sample in samples)

    def set_infrared(self, *, is_infrared: bool) -> bool:
        """Selects the kind of light for which the plates' luminance is estimated, and returns whether it changed."""
        has_changed = is_infrared != self._is_infrared
        if has_changed:
            self._is_infrared = is_infrared
            self._estimates = None
        return has_changed

    def add_plate_level(self, plate_level: float, scene_level: float) -> None:
        """Records the grey levels of one plate's ground and of the scene around it, in the selected kind of light."""
        samples = self.history.plate_luminances
        samples.append(LuminanceSample.create(plate_level, scene_level, is_infrared=self._is_infrared))
        same_light_samples = [sample for sample in samples if sample.is_infrared == self._is_infrared]
        if len(same_light_samples) > MAX_SAMPLE_COUNT:
            samples.remove(same_light_samples[0])
        self._estimates = None
        self.has_unsaved_changes = True

    def set_areas(self, areas: DetectionAreas) -> None:
        """Sets Frigate's zones and masks, and invalidates the cached estimates if they changed."""
        if areas != self._areas:
            self._areas = areas
            self._estimates = None

    def add_view(self, view: ViewDescriptor, time_s: float) -> ViewState:
        """Checks `view` for a movement of the camera, and returns the `ViewState`. A confirmed movement discards all
        subject records.
        """
        state = self._view_monitor.add_view(view, time_s)
        if state == ViewState.MOVED:
            self.history.records = []
            self.history.plate_luminances = []
            self._recent_tracks = []
            self._estimates = None
        self.has_unsaved_changes |= state in (ViewState.MOVED, ViewState.REFERENCE_ADDED)
        return state

    def add_tracks(self, tracks: Sequence[Track], time_s: float) -> list[Subject]:
        """Merges each of `tracks` into the record of its subject, or creates a record, and skips those in masked or
        ignored regions.

        Returns a list with the kind of each new subject.
        """
        self._recent_tracks = [recent for recent in self._recent_tracks if _is_still_in_view(recent, time_s)]
        del self._recent_tracks[:-MAX_RECORD_COUNT]
        new_subjects: list[Subject] = []
        for track in filter(self._is_in_detection_area, tracks):
            if recent := self._find_earlier_track(track, time_s):
                self._recent_tracks.remove(recent)
                record = recent.record
                _update_record(record, track, time_s)
            else:
                record = _create_record(track, time_s)
                self._append_record(record)
                new_subjects.append(track.subject)
            self._recent_tracks.append(_RecentTrack(track, record))
            self._estimates = None
            self.has_unsaved_changes = True
        return new_subjects

    def get_estimates(self, time_s: float) -> SubjectEstimates:
        """Returns a dict of the estimated speeds, heights and positions of each kind of subject.

        The same object is returned until the inputs change or `ESTIMATE_LIFETIME_S` passes.
        """
        if self._estimates is None or abs(time_s - self._estimated_at_s) >= ESTIMATE_LIFETIME_S:
            self._estimates = self._compute_estimates(time_s)
            self._estimated_at_s = time_s
        return self._estimates

    def _is_in_detection_area(self, track: Track) -> bool:
        """Returns whether any box of `track` is outside both the object masks and the ignored regions."""
        area = self._areas.get(track.subject, WHOLE_VIEW)
        return any(area.get_weight(box) and not is_ignored(box, self._ignored_regions) for box in track.boxes)

    def _find_earlier_track(self, track: Track, time_s: float) -> _RecentTrack | None:
        """Returns the recent track of the same subject as `track`, matched by Frigate's object ID or else by kind,
        speed and predicted position. Returns None if there is none.
        """
        candidates = [recent for recent in self._recent_tracks if recent.track.object_id == track.object_id]
        if track.object_id is not None:
            return next(iter(candidates), None)
        best_match = None
        min_mismatch = 1.0
        for recent in candidates:
            speed_difference_stops = abs(math.log2(recent.track.speed / track.speed))
            is_similar = recent.track.subject == track.subject and speed_difference_stops < MAX_SPEED_DIFFERENCE_STOPS
            mismatch = recent.track.measure_mismatch(track, time_s - recent.record.time_s)
            if is_similar and mismatch < min_mismatch:
                best_match = recent
                min_mismatch = mismatch
        return best_match

    def _append_record(self, record: SubjectRecord) -> None:
        """Appends `record` to the history, and drops expired records.

        If the history is full, the record nearest in time to its neighbours is dropped too, so that one busy hour
        cannot displace a week.
        """
        records = [old for old in self.history.records if record.time_s - old.time_s < MAX_AGE_S]
        peers = sorted((old for old in records if old.subject == record.subject), key=lambda old: old.time_s)
        if len(peers) >= MAX_RECORD_COUNT:
            times_s = np.array([peer.time_s for peer in peers])
            # Older records are kept further apart, or they would fill the history.
            gaps = (times_s[2:] - times_s[:-2]) * _compute_weights(times_s[1:-1], record.time_s)
            dropped = peers[1 + int(gaps.argmin())]
            records = [old for old in records if old is not dropped]
        self.history.records = [*records, record]

    def _compute_estimates(self, time_s: float) -> SubjectEstimates:
        """Returns the estimate of each kind of subject. A carrier's is the prior of its plate or face."""
        estimates: dict[Subject, SubjectEstimate] = {}
        for subject, prior in PRIOR_ESTIMATES.items():
            subject_prior = derive_prior(subject, estimates[CARRIERS[subject]]) if subject in CARRIERS else prior
            estimates[subject] = self._compute_estimate(subject, subject_prior, time_s)
        luminance_stops = estimate_luminance(self.history.plate_luminances, is_infrared=self._is_infrared)
        estimates["plate"] = replace(estimates["plate"], luminance_stops=luminance_stops)
        return estimates

    def _compute_estimate(self, subject: Subject, prior: SubjectEstimate, time_s: float) -> SubjectEstimate:
        """Returns the distribution of speed and size of `subject`, from its records, weighted by their age."""
        records = [record for record in self.history.records if record.subject == subject]
        records = [record for record in records if time_s - record.time_s < MAX_AGE_S]
        weights = _compute_weights(np.array([record.time_s for record in records]), time_s)
        speeds = np.array([record.speed for record in records])
        heights = np.array([record.height for record in records])
        estimate = compute_posterior(prior, speeds, heights, weights)
        paths = [[Box(*box) for box in record.boxes] for record in records]
        grid = compute_position_weights(paths, weights, self._areas.get(subject, WHOLE_VIEW), self._ignored_regions)
        return estimate if grid is None else replace(estimate, position_weights=grid)


def _compute_weights(times_s: np.ndarray, now_s: float) -> np.ndarray:
    """Returns the weight of a record from each of `times_s`, which halves for every `HALF_LIFE_S` of its age."""
    return np.asarray(0.5 ** (np.maximum(now_s - times_s, 0) / HALF_LIFE_S))


def _is_still_in_view(recent: _RecentTrack, time_s: float) -> bool:
    """Returns whether the subject of `recent` may still be matched to a new track at `time_s`."""
    elapsed_s = time_s - recent.record.time_s
    is_predictable = recent.track.object_id is not None or elapsed_s * recent.track.speed < ASSOCIATION_HEIGHTS
    return is_predictable and elapsed_s < MAX_ASSOCIATION_S


def _clip_boxes(track: Track) -> list[tuple[float, float, float, float]]:
    """Returns the bounding boxes of `track` as tuples, with each coordinate clamped to 0..1 and rounded to three
    decimals.
    """
    return [tuple(box) for box in np.clip(track.boxes, 0, 1).round(3).tolist()]


def _create_record(track: Track, time_s: float) -> SubjectRecord:
    """Returns a new `SubjectRecord` with the kind, speed, height and clamped boxes of `track`, measured at `time_s`."""
    boxes = _clip_boxes(track)
    source: Source = "bursts" if track.object_id is None else "frigate"
    return SubjectRecord(
        subject=track.subject, source=source, time_s=time_s, speed=track.speed, height=track.height, boxes=boxes
    )


def _update_record(record: SubjectRecord, track: Track, time_s: float) -> None:
    """Merges another `track` of the same subject into `record`, in place: updates the geometric means of speed and
    height, the count and the time, and keeps up to `MAX_BOX_COUNT` evenly spaced boxes.
    """
    record.measurement_count += 1
    record.speed *= (track.speed / record.speed) ** (1 / record.measurement_count)
    record.height *= (track.height / record.height) ** (1 / record.measurement_count)
    record.time_s = time_s
    boxes = [*record.boxes, *_clip_boxes(track)]
    kept_indexes = np.linspace(0, len(boxes) - 1, min(len(boxes), MAX_BOX_COUNT)).round().astype(int)
    record.boxes = [boxes[index] for index in kept_indexes]
