"""Records which subjects each detector finds in one image, on one simulated camera at several shutter limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.sampling import sample_log_uniform
from estimators.analytics.base import Analytic, Detections
from estimators.analytics.boxes import compute_iou_matrix
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.ground_truth import GroundTruth
from estimators.quality.signal import TileSignal, resize_to_tiles
from estimators.training.labelling.framing import create_random_view
from estimators.training.labelling.sources import SourceImage
from estimators.training.signal.scenes import SimulatedCamera
from estimators.training.signal.tables import stack_signals
from virtual_camera.imaging.motion import blur_subjects

VARIANT_COUNT = 4
SUBJECT_SIZE_RANGE_PX = (60, 260)
FRAME_SCALES = (0.75, 1.0, 1.0, 1.2)
MIN_PERSON_ASPECT = 1.8
"""Minimum height-to-width ratio of a person's box. Blur in subject heights is meaningful only for people who are
upright and fully visible, as a fixed camera sees them."""
MIN_CLEAR_PRECISION = 0.5
"""A subject is used only if a detector finds it with this precision in the undegraded image: others cannot degrade."""
FRAMING_ATTEMPT_COUNT = 2
MIN_IOU = 0.5
BLUR_RANGES_HEIGHTS = {"person": (0.02, 0.6), "car": (0.05, 1.5)}
SHARP_PROBABILITY = 0.4
"""Probability that a subject has no motion blur in a variant."""
FROZEN_NOISE_PROBABILITY = 0.1
"""Probability that both frames of a scene have identical noise, as they can after video encoding."""


@dataclass(frozen=True)
class DetectorSet:
    """Several detector specifications that a worker process loads together."""

    specs: tuple[AnalyticSpec, ...]

    def compute_fingerprint(self) -> str:
        """Returns the detectors' fingerprints, joined by spaces."""
        return " ".join(spec.compute_fingerprint() for spec in self.specs)

    def load(self) -> list[Analytic]:
        """Loads and returns every detector."""
        return [spec.load() for spec in self.specs]


@dataclass(frozen=True)
class DetectionTask:
    """A worker task that produces one training scene for the detection and shutter models."""

    source_image: SourceImage
    seed: tuple[int, ...]
    detector_count: int
    """The number of detectors to run, from the start of the worker's list."""

    def run(self, detectors: Sequence[Analytic]) -> Arrays:
        """Returns the tile signals of each variant, and the precision at which each detector finds each subject in it.

        Returns {} if the detectors find no usable subject in the undegraded image.
        """
        rng = np.random.default_rng(self.seed)
        detectors = detectors[: self.detector_count]
        for _ in range(FRAMING_ATTEMPT_COUNT):
            scene, ground_truth = self._create_view(rng)
            clear_precisions = self._measure_precisions(detectors, scene, ground_truth)
            is_used = (clear_precisions.max(axis=0) >= MIN_CLEAR_PRECISION) & self._find_typical_subjects(ground_truth)
            if is_used.any():
                break
        else:
            return {}

        camera = SimulatedCamera.create_random(rng)
        exposures = camera.list_exposures(VARIANT_COUNT, rng)
        meterings = [camera.compute_metering(scene, exposure) for exposure in exposures]
        is_noise_frozen = rng.random() < FROZEN_NOISE_PROBABILITY
        blurs_heights = self._sample_blurs(len(ground_truth.boxes), rng)
        signals = []
        precisions = []
        for metering, variant_blurs_heights in zip(meterings, blurs_heights, strict=True):
            blurred_scene = scene
            for box, blur_heights in zip(ground_truth.boxes[is_used], variant_blurs_heights[is_used], strict=True):
                blurred_scene = blur_subjects(blurred_scene, box[None], blur_heights)
            frame = camera.capture_frame(blurred_scene, metering, rng)
            next_frame = frame if is_noise_frozen else camera.capture_frame(blurred_scene, metering, rng)
            signals.append(TileSignal.measure([frame, next_frame]))
            precisions.append(self._measure_precisions(detectors, frame, ground_truth)[:, is_used])

        tile_arrays = stack_signals(signals)
        return tile_arrays | {
            "subject_tiles": _measure_subject_coverage(ground_truth.boxes[is_used], scene, signals[0].shape),
            "long_side_px": np.array(max(scene.shape)),
            "heights_px": ground_truth.boxes[is_used, 3],
            "blurs_heights": blurs_heights[:, is_used],
            "clear_precisions": clear_precisions[:, is_used],
            "precisions": np.array(precisions),
            "limits_s": np.array([exposure.shutter_s for exposure in exposures]),
            "shutter_times_s": np.array([metering.shutter_s for metering in meterings]),
            "subject": np.array(self.source_image.names[0]),
            "is_held_out": np.array(self.source_image.is_held_out),
        }

    def _create_view(self, rng: np.random.Generator) -> tuple[BgrImage, GroundTruth]:
        """Returns a randomly reframed and rescaled view of the source image, and its ground truth."""
        assert self.source_image.ground_truth
        original = self.source_image.read()
        max_subject_size_px = sample_log_uniform(*SUBJECT_SIZE_RANGE_PX, rng)
        scene, ground_truth = create_random_view(original, self.source_image.ground_truth, rng, max_subject_size_px)
        scale = float(rng.choice(FRAME_SCALES))
        height, width = (round(scale * side) for side in scene.shape[:2])
        return resize_image(scene, width, height), GroundTruth(scale * ground_truth.boxes, ground_truth.is_ignored)

    def _find_typical_subjects(self, ground_truth: GroundTruth) -> np.ndarray:
        """Returns a mask of the boxes that are not ignored and, if the subjects are people, are upright."""
        is_upright = ground_truth.boxes[:, 3] >= MIN_PERSON_ASPECT * ground_truth.boxes[:, 2]
        return np.asarray(~ground_truth.is_ignored & (is_upright | (self.source_image.names[0] != "person")))

    def _sample_blurs(self, subject_count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns random blur lengths in subject heights, as variant x subject. Each is log-uniform, or 0 if sharp."""
        minimum, maximum = BLUR_RANGES_HEIGHTS[self.source_image.names[0]]
        shape = (VARIANT_COUNT, subject_count)
        blurs_heights = minimum * (maximum / minimum) ** rng.random(shape)
        is_blurred = rng.random(shape) >= SHARP_PROBABILITY
        return np.where(is_blurred, blurs_heights, 0.0)

    def _measure_precisions(
        self, detectors: Sequence[Analytic], image: BgrImage, ground_truth: GroundTruth
    ) -> np.ndarray:
        """Returns the precision at which each detector finds each labelled box in `image`, as detector x box."""
        return np.array(
            [
                measure_precisions(detector.find(image).select_by_name(self.source_image.names), ground_truth)
                for detector in detectors
            ]
        )


def measure_precisions(detections: Detections, ground_truth: GroundTruth) -> np.ndarray:
    """Returns for each labelled box the precision at which it is found, or 0. Their mean is close to the AP50.

    `detections` must be in descending order of confidence.
    """
    precisions = np.zeros(len(ground_truth.boxes))
    true_count = 0
    false_count = 0
    for ious in compute_iou_matrix(detections.boxes, ground_truth.boxes):
        is_available = (precisions == 0) | ground_truth.is_ignored
        index = int((ious * is_available).argmax())
        if not is_available[index] or ious[index] < MIN_IOU:
            false_count += 1
        elif not ground_truth.is_ignored[index]:
            true_count += 1
            precisions[index] = true_count / (true_count + false_count)
    return precisions


def _measure_subject_coverage(boxes: np.ndarray, scene: BgrImage, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the fraction of each tile that `boxes` cover, on a grid of `shape` over `scene`."""
    mask = np.zeros(scene.shape[:2], np.float32)
    for left, top, width, height in np.rint(boxes).astype(int):
        mask[top : top + height, left : left + width] = 1
    return resize_to_tiles(mask, shape)
