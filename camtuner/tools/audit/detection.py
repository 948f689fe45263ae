"""The source of an audit's counts: a detector that runs on the captured frames, or Frigate."""

import difflib
from collections.abc import Callable, Sequence

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.core.progress import ProgressCallback
from camtuner.tools.audit.blocks import FramePair
from camtuner.tools.audit.verdict import PairDetections, split_boxes_by_motion
from estimators.analytics.base import Analytic
from estimators.companions.filter.runtime import FrameFilter, SiameseModel
from estimators.labels.ground_truth import Boxes, format_name_list
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS

BlockDetector = Callable[[Sequence[BgrImage]], list[Boxes]]
"""A function that returns the boxes in each frame of one block."""


class AuditDetector:
    """Finds the boxes of `categories` in an audit's frames, and records which class names the model has output."""

    def __init__(
        self,
        name: str,
        analytic: Analytic | None,
        categories: tuple[str, ...],
        min_confidence: float,
        *,
        skip_redundant: bool = False,
    ) -> None:
        """Stores the detector `analytic` and its options. An `analytic` of None means that Frigate does the counting.

        With `skip_redundant`, it loads the frame filter, and a redundant frame gets the boxes of the last kept frame.
        """
        self.name = name
        self.categories = categories
        self.is_frigate = analytic is None
        self._analytic = analytic
        self._min_confidence = min_confidence
        self._detected_names: set[str] = set()
        self._filter_model = SiameseModel() if skip_redundant else None

    def validate_on_image(self, image: BgrImage) -> None:
        """Runs the detector once on `image`, and raises `InvalidInputError` if a category looks misspelt.

        A detector that is a Python function does not list its classes. A category then counts as misspelt if it
        closely resembles a name that the detector has output, or the name of a shipped estimator.
        """
        if self._analytic is None:
            return
        self._detect_boxes(image)
        if self._analytic.names is not None or self._has_detected_category():
            return
        known_names = sorted({*self._detected_names, *SHIPPED_MODEL_PATHS})
        for category in set(self.categories) - set(known_names):
            close_matches = difflib.get_close_matches(category, known_names, n=1, cutoff=0.75)
            if close_matches and close_matches[0] not in self.categories:
                suggestion = close_matches[0]
                raise InvalidInputError(
                    f"--category {category} looks like a typo for {suggestion}. "
                    f"If you do mean it, add --category {suggestion} too."
                )

    def detect_block(self, block: Sequence[BgrImage]) -> list[Boxes]:
        """Runs the detector on each frame of `block`, and returns a list of their boxes.

        With `skip_redundant`, a redundant frame reuses the previous frame's boxes. Each block gets a new redundancy
        filter, because the filter is insensitive to a change of settings.
        """
        frame_filter = None
        if self._filter_model:
            frame_filter = FrameFilter(self._filter_model.embed_image, self._filter_model.threshold)
        boxes_by_frame: list[Boxes] = []
        for image in block:
            if not frame_filter or frame_filter.should_keep(image):
                boxes_by_frame.append(self._detect_boxes(image))
            else:
                boxes_by_frame.append(boxes_by_frame[-1])
        return boxes_by_frame

    @property
    def low_count_advice(self) -> str:
        """The advice to show the user when the audit found few moving objects."""
        if self.is_frigate:
            return "Give it more --hours, and check that Frigate records or takes snapshots on this camera."
        if self._detected_names and not self._has_detected_category():
            return (
                f"The detector never named {format_name_list(self.categories)}, "
                f"only {format_name_list(self._detected_names)}. "
                "Check --category."
            )
        return "Run it with more traffic, with --hours to wait for some, or with a lower --confident."

    def _has_detected_category(self) -> bool:
        """Returns whether the model has output any of the requested categories so far."""
        return bool(self._detected_names & set(self.categories))

    def _detect_boxes(self, image: BgrImage) -> Boxes:
        """Returns the boxes of the requested categories with enough confidence, and records every class name."""
        assert self._analytic
        detections = self._analytic.find(image)
        self._detected_names |= {name.lower() for name in detections.names.tolist()}
        return detections.select_by_name(self.categories).filter_by_confidence(self._min_confidence).boxes


def detect_in_pairs(
    pairs: Sequence[FramePair], detect_block: BlockDetector, report_progress: ProgressCallback
) -> list[PairDetections]:
    """Runs `detect_block` on every block of `pairs`, and splits each frame's boxes into moving and stationary ones."""
    boxes_by_pair = []
    for pair in pairs:
        boxes_by_arm = {arm: detect_block([decode_jpeg(jpeg) for jpeg in block]) for arm, block in pair.items()}
        boxes_by_pair.append(boxes_by_arm)
        report_progress(len(boxes_by_pair), len(pairs))
    return split_boxes_by_motion(boxes_by_pair)
