"""Selects the real frames from before and after tuning, out of a camera's polls and bursts.

Two frames form a pair only if they have the same `BaselineScope`, lie in one segment (an uninterrupted period of one
lighting condition and view, as the controller detects it), and are close in time. A frame is encoded only if it is
kept, and a kept "after" is replaced only by one with better evidence of a subject.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camtuner.cameras.frames.monochrome import detect_monochrome
from camtuner.config.camera import Region
from camtuner.core.controls.settings import Settings
from camtuner.core.imaging.images import BgrImage
from camtuner.integrations.comparison import (
    BaselineScope,
    Comparison,
    ComparisonFrame,
    SubjectEvidence,
    encode_bounded_jpeg,
)
from camtuner.scene.subjects.frames import reduce_image
from camtuner.scene.subjects.poll_motion import PollMotionDetector
from camtuner.scene.subjects.tracks import Box
from camtuner.scene.subjects.view import SAME_VIEW_SIMILARITY, ViewDescriptor
from camtuner.store.status import Assessment

MAX_GAP_S = 1200.0
"""The maximum time between the frames of a pair. Auto-exposure can hide a dusk, which takes longer than this."""
MAX_NIGHT_GAP_S = 7200.0
"""The same at night, when the lighting is constant for hours and few subjects pass."""
MAX_UNSEGMENTED_GAP_S = 120.0
"""The same while no lighting condition is identified, as under `policy: paper`."""
BEFORE_REFRESH_S = 60.0
"""The minimum time between two encoded "before" frames with the same evidence of a subject."""
MAX_PAIR_COUNT = 2
"""The number of pairs that are kept, so that the night's pair is still there when its settings are recalled."""


@dataclass(frozen=True)
class PollState:
    """The circumstances of the frame of one poll."""

    at_s: float
    """The Unix time of the capture."""
    monotonic_s: float
    settings: Settings
    scope: BaselineScope
    assessment: Assessment
    is_settled: bool
    """Whether the frame shows the full effect of `settings`, and those are not on trial."""
    is_write_next: bool
    has_frigate_subject: bool

    @property
    def is_baseline(self) -> bool:
        """Whether the frame was captured under the baseline."""
        return self.settings == self.scope.baseline

    @property
    def max_gap_s(self) -> float:
        """The maximum time between the frames of a pair in the current lighting."""
        if self.assessment.segment_started_at_s is None:
            return MAX_UNSEGMENTED_GAP_S
        return MAX_NIGHT_GAP_S if self.assessment.condition == "night" else MAX_GAP_S


@dataclass(frozen=True, eq=False)
class _Capture:
    """An encoded frame, with the state of its poll and the descriptor of its view."""

    frame: ComparisonFrame
    poll: PollState
    view: ViewDescriptor


@dataclass(frozen=True, eq=False)
class _Pair:
    """A comparison, with the state and the view of its first "after", which later ones must match."""

    comparison: Comparison
    poll: PollState
    view: ViewDescriptor


class ComparisonRecorder:
    """Keeps one camera's pairs of frames. One thread adds frames, and any thread may call `find_comparison`."""

    def __init__(self, ignored_regions: Sequence[Region]) -> None:
        self._motion_detector = PollMotionDetector(ignored_regions)
        self._pairs: tuple[_Pair, ...] = ()
        self._before: _Capture | None = None
        self._burst_capture: _Capture | None = None
        """A frame of the latest burst, until the next poll confirms that the settings and the lighting lasted."""
        self._last_poll: PollState | None = None

    def find_comparison(self, scope: BaselineScope, settings: Settings) -> Comparison | None:
        """Returns the pair that shows the baseline of `scope` and the tuned `settings`, or None."""
        matches = (pair for pair in self._pairs if pair.poll.scope == scope and pair.poll.settings == settings)
        return next((pair.comparison for pair in matches), None)

    def discard_frames(self) -> None:
        """Discards all frames. Call it when the camera has been moved."""
        self._pairs = ()
        self._before = None
        self._burst_capture = None

    def add_poll(self, image: BgrImage, poll: PollState) -> None:
        """Keeps the `image` of a poll as "before" or "after", if it is better than the frame that has that role."""
        last_poll = self._last_poll
        burst_capture = self._burst_capture
        self._last_poll = poll
        self._burst_capture = None
        is_same_scene = last_poll is not None and _is_same_scene(last_poll, poll)
        is_continuous = is_same_scene and poll.is_settled and last_poll and last_poll.settings == poll.settings
        if not is_same_scene:
            self._before = None
        if not is_continuous:
            self._motion_detector.clear_frames()
        elif burst_capture and _is_same_view(burst_capture.view, _measure_view(image)):
            self._keep_capture(replace(burst_capture, poll=poll))
        if not poll.is_settled:
            return

        if poll.is_baseline and poll.is_write_next:
            self._discard_outdated_before(image, poll)
        box = None
        if self._is_frame_needed(poll, SubjectEvidence.POLL):
            box = self._motion_detector.locate_subject(image)
        else:
            self._motion_detector.clear_frames()
        evidence = SubjectEvidence.FRIGATE if poll.has_frigate_subject else SubjectEvidence.NONE
        if box:
            evidence = SubjectEvidence.POLL
        if capture := self._create_capture(image, poll.at_s, poll, evidence, box):
            self._keep_capture(capture)

    def add_burst_frame(self, image: BgrImage, at_s: float, subject_box: Box) -> None:
        """Offers the `image` of a burst after the latest poll, captured at the Unix time `at_s`, with its subject."""
        poll = self._last_poll
        if poll and poll.is_settled and not poll.is_write_next:
            self._burst_capture = self._create_capture(image, at_s, poll, SubjectEvidence.BURST, subject_box)

    def _create_capture(
        self, image: BgrImage, at_s: float, poll: PollState, evidence: SubjectEvidence, box: Box | None
    ) -> _Capture | None:
        """Returns `image` encoded, or None if it is not needed or does not match the "after" that it would replace."""
        if not self._is_frame_needed(poll, evidence):
            return None
        view = _measure_view(image)
        pair = self._find_open_pair(poll)
        if pair and not _is_same_view(pair.view, view):
            return None
        frame = ComparisonFrame(encode_bounded_jpeg(image), at_s, dict(poll.settings), evidence, box)
        return _Capture(frame, poll, view)

    def _is_frame_needed(self, poll: PollState, evidence: SubjectEvidence) -> bool:
        """Returns whether a frame of `poll` with `evidence` of a subject would be kept."""
        before = self._before
        age_s = poll.monotonic_s - before.poll.monotonic_s if before else 0.0
        if not poll.is_baseline:
            if before is None or age_s > poll.max_gap_s:
                return False
            pair = self._find_open_pair(poll)
            return pair is None or evidence > pair.comparison.after.evidence
        if before is None or evidence == SubjectEvidence.NONE:
            # A frame without a subject is needed only at the last moment.
            return before is None and (poll.is_write_next or evidence != SubjectEvidence.NONE)
        return evidence > before.frame.evidence or age_s >= BEFORE_REFRESH_S

    def _discard_outdated_before(self, image: BgrImage, poll: PollState) -> None:
        """Discards "before", unless it has a subject, is recent, and matches `image`, the last under the baseline."""
        before = self._before
        if before is None:
            return
        is_recent = poll.monotonic_s - before.poll.monotonic_s < poll.max_gap_s / 2
        if not (before.frame.has_subject and is_recent and _is_same_view(before.view, _measure_view(image))):
            self._before = None

    def _find_open_pair(self, poll: PollState) -> _Pair | None:
        """Returns the pair of the current "before" and the settings of `poll`, or None."""
        before_frame = self._before.frame if self._before else None
        matches = (pair for pair in self._pairs if pair.comparison.before is before_frame)
        return next((pair for pair in matches if pair.poll.settings == poll.settings), None)

    def _keep_capture(self, capture: _Capture) -> None:
        """Makes `capture` the "before" or, under tuned settings, the "after" of the newest pair."""
        poll = capture.poll
        if poll.is_baseline:
            self._before = capture
            return
        if self._before is None:
            return
        comparison = Comparison(self._before.frame, capture.frame, poll.assessment.condition)
        open_pair = self._find_open_pair(poll)
        new_pair = replace(open_pair, comparison=comparison) if open_pair else _Pair(comparison, poll, capture.view)
        other_pairs = [pair for pair in self._pairs if not _is_superseded(pair, new_pair)]
        self._pairs = (new_pair, *other_pairs)[:MAX_PAIR_COUNT]


def _is_same_scene(earlier: PollState, later: PollState) -> bool:
    """Returns whether the scope and the segment of `earlier` last at `later`. A segment begins before it is named."""
    segment_start_s = earlier.assessment.segment_started_at_s
    return earlier.scope == later.scope and segment_start_s in (None, later.assessment.segment_started_at_s)


def _is_superseded(pair: _Pair, new_pair: _Pair) -> bool:
    """Returns whether `pair` is an earlier step of the chain of trials of `new_pair`, or has the same settings."""
    has_same_settings = pair.poll.scope == new_pair.poll.scope and pair.poll.settings == new_pair.poll.settings
    return has_same_settings or pair.comparison.before is new_pair.comparison.before


def _measure_view(image: BgrImage) -> ViewDescriptor:
    """Returns the descriptor of the view and the lighting in the BGR `image`."""
    return ViewDescriptor.measure(reduce_image(image), detect_monochrome(image))


def _is_same_view(first: ViewDescriptor, second: ViewDescriptor) -> bool:
    """Returns whether two frames under the same settings show one view in similar lighting."""
    return first.has_similar_lighting(second) and first.measure_similarity(second) >= SAME_VIEW_SIMILARITY
