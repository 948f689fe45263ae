"""Caches the output of the detector that the bench scores, so that it runs once for each distinct image."""

from collections.abc import Sequence

import numpy as np

from camtuner.core.imaging.images import BgrImage
from camtuner.tools.bench.cache import ResultCache, create_cache_key, hash_bytes
from camtuner.tools.bench.scenario import LabelledFrame
from estimators.analytics.base import Analytic, Detections
from estimators.analytics.scoring import DetectionMetrics, score_detections
from estimators.labels.ground_truth import GroundTruth
from estimators.training.labelling.tasks import detect_at_size


class CachedDetector:
    """Runs the detector `analytic`, and stores its detections in `cache` under a hash of the image.

    `fingerprint` identifies the detector in the cache keys, so it must change when the detector does.
    """

    def __init__(
        self, analytic: Analytic, fingerprint: str, size_px: int | None, categories: Sequence[str], cache: ResultCache
    ) -> None:
        self._analytic = analytic
        self._size_px = size_px
        self._categories = categories
        self._cache = cache
        self._detector_key = create_cache_key(fingerprint, size_px, categories)

    def detect(self, image: BgrImage) -> Detections:
        """Returns the detections in `image`, from the cache if present. Their category names are empty."""

        def compute_rows() -> list[list[float]]:
            """Runs the detector, and returns a row of left, top, width, height and confidence for each detection."""
            findings = detect_at_size(self._analytic, image, self._size_px, self._categories)
            return list(np.column_stack([findings.boxes.round(2), findings.confidences.round(5)]).tolist())

        key = create_cache_key(self._detector_key, image.shape, hash_bytes(image.tobytes()))
        rows = np.array(self._cache.get_or_compute(key, compute_rows)).reshape(-1, 5)
        return Detections(rows[:, :4], rows[:, 4], np.full(len(rows), ""))

    def find_subjects(self, image: BgrImage, frame: LabelledFrame) -> Detections:
        """Returns the detections in `image`. A detector does not use the labels of `frame`."""
        return self.detect(image)

    def score_findings(self, findings: Sequence[Detections], labels: Sequence[GroundTruth]) -> DetectionMetrics:
        """Returns the accuracy of `findings` against `labels`, which both have one element for each image."""
        return score_detections(findings, labels)
