"""Scores a method's settings by running the detector on the images that they produce, against the labels."""

from bisect import bisect
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.tools.bench.detector import CachedDetector
from camtuner.tools.bench.recognition import CachedRecognizer
from camtuner.tools.bench.recording import measure_clipping
from camtuner.tools.bench.results import CameraSettings, MethodRun, PhaseResult
from camtuner.tools.bench.run_size import FULL_RUN_SIZE
from camtuner.tools.bench.scenario import LabelledFrame
from camtuner.tools.bench.schedule import (
    PHASE_DURATION_S,
    PHASES,
    get_phase_end_s,
    list_decision_offsets,
    list_sample_times,
)
from camtuner.tools.bench.site import Capture, Site
from estimators.analytics.base import Detections
from estimators.analytics.scoring import DetectionMetrics, count_true_and_false_positives
from virtual_camera.footage.clip_size import CLIP_FRAME_RATE_HZ, measure_h264_bytes

FIRST_MINUTE_S = 60.0
CLIPPING_SAMPLE_COUNT = 4


class ImageSample(NamedTuple):
    """All inputs of one image that is passed to the detector."""

    capture: Capture
    adjustment: ImageAdjustment
    """The adjustment that the camera applies, before compression."""
    correction: ImageAdjustment = NEUTRAL_ADJUSTMENT
    """The adjustment that software applies after compression, which therefore does not change the recording."""


class Scorer:
    """Measures detection accuracy, clipping and video size on one site, and caches each measurement.

    With a `CachedRecognizer` as the detector, every accuracy is the percentage of the subjects that are recognized.
    """

    def __init__(
        self,
        site: Site,
        detector: CachedDetector | CachedRecognizer,
        min_confidence: float,
        interval_s: float | None,
        clip_frame_count: int = FULL_RUN_SIZE.clip_frames,
    ) -> None:
        self._site = site
        self._detector = detector
        self._min_confidence = min_confidence
        self._decision_offsets_s = list_decision_offsets(interval_s)
        self._clip_times_s = [index / CLIP_FRAME_RATE_HZ for index in range(clip_frame_count)]
        self.get_findings = cache(self._detect_subjects)
        self._get_score = cache(self._score_samples)
        self._get_counts = cache(self._count_detections)
        self._get_clipping = cache(self._measure_clipping)
        self._get_h264_bytes = cache(self._measure_h264_bytes)

    def score_phase(self, run: MethodRun, phase_index: int, *, is_software: bool = False) -> PhaseResult:
        """Returns the detection scores, clipping, video size and write counts of `run` in one lighting phase.

        If `is_software` is true, the camera's image controls stay neutral, and the run's adjustments are applied to the
        compressed image.
        """
        scenario = self._site.scenario
        start_s = phase_index * PHASE_DURATION_S

        def list_samples(frames: Sequence[LabelledFrame], duration_s: float) -> tuple[ImageSample, ...]:
            """Returns a sample for each of `frames`, at evenly spaced times in the first `duration_s` of the phase."""
            return self._list_samples(frames, list_sample_times(start_s, duration_s, len(frames)), run, is_software)

        samples = list_samples(scenario.scored_frames, PHASE_DURATION_S)
        phase_score = self._get_score(samples)
        true_positive_count, false_positive_count = self._get_counts(samples)
        subject_count = sum(frame.ground_truth.subject_count for frame in scenario.scored_frames)
        clipping_samples = list_samples([scenario.busy_frames[0]] * CLIPPING_SAMPLE_COUNT, PHASE_DURATION_S)
        clipping_percents = [self._get_clipping(sample) for sample in clipping_samples]
        black_percent, white_percent = np.mean(clipping_percents, 0).tolist()
        write_offsets_s = [
            time_s - start_s for time_s, _ in run.writes if start_s <= time_s < start_s + PHASE_DURATION_S
        ]
        return PhaseResult(
            ap50=phase_score.ap50,
            first_minute_ap50=self._get_score(list_samples(scenario.scored_frames, FIRST_MINUTE_S)).ap50,
            mean_ap=phase_score.mean_ap,
            f1=200 * true_positive_count / (true_positive_count + false_positive_count + subject_count),
            found=true_positive_count,
            false=false_positive_count,
            shadows=black_percent,
            highlights=white_percent,
            h264_bytes=self.measure_clip_bytes(run, get_phase_end_s(phase_index), is_software=is_software),
            writes=len(write_offsets_s),
            write_decisions=[bisect(self._decision_offsets_s, offset_s) for offset_s in write_offsets_s],
            calls=run.calls.get(phase_index, 0),
        )

    def calculate_ap50(self, run: MethodRun, frames: Sequence[LabelledFrame], times_s: Sequence[float]) -> float:
        """Returns the detector's AP50 on `frames`, each with the lighting and the settings of `run` at its time."""
        return self._get_score(self._list_samples(frames, times_s, run, is_software=False)).ap50

    def measure_clip_bytes(self, run: MethodRun, time_s: float, *, is_software: bool = False) -> int:
        """Returns the H.264 size of a clip of moving subjects, with the lighting and the settings at `time_s`."""
        (sample,) = self._list_samples(self._site.scenario.busy_frames[:1], [time_s], run, is_software)
        # x264's output size varies between calls, so identical recordings must share one cache entry.
        return self._get_h264_bytes(sample.capture, sample.adjustment)

    def calculate_selection_score(self, phase: str, settings: CameraSettings) -> float:
        """Returns the mean of AP50, mAP and soft F1 on the selection frames, at `settings` in the lighting `phase`.

        The methods that choose their settings with labels maximize this score.
        """
        frames = self._site.scenario.selection_frames
        times_s = list_sample_times(PHASES.index(phase) * PHASE_DURATION_S, PHASE_DURATION_S, len(frames))
        result = self._get_score(self._list_samples(frames, times_s, MethodRun(settings), is_software=False))
        return fmean([result.ap50, result.mean_ap, result.soft_f1])  # On few frames, AP50 alone is too noisy.

    def _list_samples(
        self, frames: Sequence[LabelledFrame], times_s: Sequence[float], run: MethodRun, is_software: bool
    ) -> tuple[ImageSample, ...]:
        """Returns a sample for each of `frames`, with the lighting and the settings of `run` at its own time."""
        samples = []
        for frame, time_s in zip(frames, times_s, strict=True):
            adjustment, exposure = run.get_settings(time_s)
            capture = self._site.create_capture(frame, time_s, exposure)
            if is_software:
                samples.append(ImageSample(capture, NEUTRAL_ADJUSTMENT, correction=adjustment))
            else:
                samples.append(ImageSample(capture, adjustment))
        return tuple(samples)

    def _detect_subjects(self, sample: ImageSample) -> Detections:
        """Renders the image of `sample`, and returns the detector's output for it."""
        image = self._site.render_image(sample.capture, sample.adjustment)
        if sample.correction != NEUTRAL_ADJUSTMENT:
            image = self._site.camera_model.apply_adjustment(image, sample.correction)
        return self._detector.find_subjects(image, sample.capture.frame)

    def _score_samples(self, samples: tuple[ImageSample, ...]) -> DetectionMetrics:
        """Returns the detector's accuracy on `samples`, against the labels of their frames."""
        labels = [sample.capture.frame.ground_truth for sample in samples]
        return self._detector.score_findings([self.get_findings(sample) for sample in samples], labels)

    def _count_detections(self, samples: tuple[ImageSample, ...]) -> tuple[int, int]:
        """Returns the numbers of true and false positive detections in `samples`, at the minimum confidence."""
        labels = [sample.capture.frame.ground_truth for sample in samples]
        return count_true_and_false_positives(
            [self.get_findings(sample) for sample in samples], labels, self._min_confidence
        )

    def _measure_clipping(self, sample: ImageSample) -> tuple[float, float]:
        """Returns the percentages of pixels that are clipped to black and to white in `sample`, before compression."""
        return measure_clipping(self._site.render_uncompressed(sample.capture, sample.adjustment))

    def _measure_h264_bytes(self, capture: Capture, adjustment: ImageAdjustment) -> int:
        """Returns the H.264 size of a clip that starts at `capture`, with `adjustment` applied."""
        return measure_h264_bytes(self._site.render_clip(capture, adjustment, self._clip_times_s))
