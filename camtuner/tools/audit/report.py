"""An audit's result, its text summary, and the HTML report with images for checking the detections."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from camtuner.core.clock import StopRequested
from camtuner.core.conditions import Condition
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.values import Values
from camtuner.core.errors import CamtunerError
from camtuner.core.files import write_output_file
from camtuner.core.imaging.drawing import BOX_COLOUR, add_caption
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.daemon.audit_lease import AuditState
from camtuner.integrations.documents import render_document
from camtuner.tools.audit.blocks import ARMS, FramePair
from camtuner.tools.audit.leased_camera import AuditTimeoutError, LightingChangedError
from camtuner.tools.audit.recognition import RECOGNITION_NAMES, RecognitionComparison
from camtuner.tools.audit.verdict import (
    CONFIDENCE_LEVEL,
    MIN_PAIR_COUNT,
    FrameDetections,
    PairDetections,
    PairedDifference,
)

STATIONARY_BOX_COLOUR = (0, 170, 255)
"""The colour of the boxes that never move, in BGR order."""
LOW_COUNT_THRESHOLD = 0.5
"""The mean count of moving objects below which, in both arms, the summary says that little was found."""
FRIGATE_DETECTOR_NAME = "frigate"
EARLY_STOP_MESSAGES: dict[type, tuple[str, str]] = {
    LightingChangedError: ("The light changed", "Run it again in steadier light."),
    AuditTimeoutError: ("Its time ran out", "Give it more --hours."),
    StopRequested: ("It was stopped", "Let it finish."),
}
"""The cause and the remedy to report, by the type of the exception that ended an audit early."""


@dataclass(frozen=True)
class AuditResult:
    """The result of one camera's audit. The field names are the keys of `camtuner audit --json`."""

    camera: str
    detector: str
    categories: tuple[str, ...]
    placebo: bool
    """Whether both arms used the baseline settings."""
    at_s: float = field(default_factory=time.time)
    """The Unix time at which the audit was created."""
    owner: ImageAdjustment | None = None
    """The baseline values of the image controls."""
    tuned: ImageAdjustment | None = None
    """The tuned values of the image controls."""
    owner_exposure: Values = field(default_factory=dict)
    """The baseline values of the exposure controls that the audit switches."""
    tuned_exposure: Values = field(default_factory=dict)
    """The tuned values of the exposure controls that the audit switches."""
    change: str = ""
    """The difference between the baseline and the tuned settings, as text."""
    condition: Condition | None = None
    verdict: str = "no evidence yet"
    summary: str = ""
    pairs: int = 0
    """The number of complete pairs of blocks."""
    moving: PairedDifference | None = None
    """The comparison of the moving objects, which determines the verdict unless there is a `recognition`."""
    still: PairedDifference | None = None
    """The comparison of the stationary boxes. It is None when Frigate does the counting."""
    recognition: RecognitionComparison | None = None
    """The comparison of Frigate's plate reads or face recognitions, if the category is "plate" or "face"."""

    def with_settings(self, state: AuditState) -> "AuditResult":
        """Returns a copy of this audit result with the baseline and tuned settings and the lighting condition of
        `state`.

        In a placebo audit, both sides get the baseline settings.
        """
        if self.placebo:
            return replace(self, owner=state.owner, tuned=state.owner, condition=state.condition)
        return replace(
            self,
            owner=state.owner,
            tuned=state.tuned,
            owner_exposure=state.owner_exposure,
            tuned_exposure=state.tuned_exposure,
            change=state.change,
            condition=state.condition,
        )

    @property
    def comparison_text(self) -> str:
        """A phrase for the user that says which settings were compared."""
        return "a placebo, with your settings on both sides" if self.placebo else f"your settings against {self.change}"

    @property
    def arm_labels(self) -> tuple[str, str]:
        """The display names of the compared sides: "Yours" and "Tuned", or in a placebo "Yours, A" and "Yours, B"."""
        return ("Yours, A", "Yours, B") if self.placebo else ("Yours", "Tuned")

    @property
    def decisive_difference(self) -> PairedDifference | None:
        """The comparison that determines the verdict. None if no pair was collected."""
        return self.recognition.decisive_difference if self.recognition else self.moving

    @property
    def unit(self) -> str:
        """The unit of the counts in `decisive_difference`, as text."""
        if self.recognition:
            return self.recognition.unit
        return "moving objects an hour" if self.detector == FRIGATE_DETECTOR_NAME else "moving boxes a frame"

    @property
    def headings(self) -> tuple[str, ...]:
        """The column headings of the result table."""
        quantity = "Objects an hour" if self.detector == FRIGATE_DETECTOR_NAME else "Boxes a frame"
        if self.recognition:
            quantity = "Frigate's count"
        return quantity, *self.arm_labels, "Difference", f"{CONFIDENCE_LEVEL:.0%} interval"

    def format_rows(self) -> list[tuple[str, ...]]:
        """Returns the rows of the result table: the recognitions, or the moving and the stationary objects."""
        labelled_differences = [("That move", self.moving), ("That never move", self.still)]
        if self.recognition:
            labelled_differences = [
                (self.recognition.percent_unit.capitalize(), self.recognition.percent),
                (self.recognition.rate_unit.capitalize(), self.recognition.per_hour),
                ("Objects an hour", self.moving),
            ]
        return [_format_row(label, difference) for label, difference in labelled_differences if difference]


def format_summary(
    result: AuditResult, planned_pair_count: int, stop_cause: Exception | None, low_count_advice: str
) -> str:
    """Returns the verdict in sentences for the user. An inconclusive one gets the advice that fits its actual cause.

    `stop_cause` is the exception that ended the audit early. `low_count_advice` is used if few objects were found.
    """
    cause, remedy = EARLY_STOP_MESSAGES.get(type(stop_cause), ("It was cut short", "Run it again."))
    if isinstance(stop_cause, CamtunerError):
        remedy = str(stop_cause)
    stop_note = ""
    if result.pairs < planned_pair_count:
        stop_note = f" {cause} after {result.pairs} of {planned_pair_count} pairs."
    moving = result.moving
    decisive = result.decisive_difference
    if decisive and decisive.verdict != "no evidence yet":
        direction = "more" if decisive.verdict == "gain" else "fewer"
        amount = f"{abs(decisive.difference):.2f} {direction} {result.unit}"
        if result.placebo:
            return f"Placebo: side B got {amount} with the same settings, as chance gives once in a hundred.{stop_note}"
        return f"The tuned settings give {amount}: a {decisive.verdict}.{stop_note}"
    if not moving or result.pairs < MIN_PAIR_COUNT:
        return f"No evidence yet: a verdict needs {MIN_PAIR_COUNT} pairs.{stop_note} {remedy}"
    if max(moving.owner, moving.tuned) < LOW_COUNT_THRESHOLD:
        return f"No evidence yet: little that moves was found.{stop_note} {low_count_advice}"
    recognition = result.recognition
    if recognition and recognition.per_hour.owner == recognition.per_hour.tuned == 0:
        return (
            f"No evidence yet: there were no {RECOGNITION_NAMES[recognition.subject]} in any block.{stop_note} "
            "`camtuner check` says whether they have enough pixels."
        )
    if result.placebo:
        return f"No evidence yet, as there should not be: this placebo had your settings on both sides.{stop_note}"
    advice = remedy if stop_note else "Try more --pairs."
    return f"No evidence yet: the difference could be chance.{stop_note} {advice}"


def write_report(
    output_directory: Path, result: AuditResult, pairs: Sequence[FramePair], detections: Sequence[PairDetections]
) -> None:
    """Writes `index.html` to `output_directory`, and for each pair an image of both arms with their boxes drawn.

    Each image shows the two frames of the pair that are closest in time, and not those with the best result.
    """
    figures = []
    for pair_number, (pair, pair_detections) in enumerate(zip(pairs, detections, strict=True), start=1):
        first_arm = next(iter(pair))
        panels = []
        moving_counts = []
        for arm, caption in zip(ARMS, result.arm_labels, strict=True):
            frame_index = -1 if arm == first_arm else 0
            image = decode_jpeg(pair[arm][frame_index])
            frame_detections = pair_detections[arm][frame_index]
            _draw_detections(image, frame_detections)
            panels.append(add_caption(image, caption))
            moving_counts.append(len(frame_detections.moving))
        height_px = min(map(len, panels))
        combined_image = np.hstack([panel[:height_px] for panel in panels])
        file_name = f"pair-{pair_number:02}.jpg"
        write_output_file(output_directory / file_name, encode_jpeg(combined_image, 90))
        figures.append((file_name, *moving_counts))
    html = render_document(
        Path(__file__).with_name("report.html"),
        result=result,
        comparison=result.comparison_text,
        rows=result.format_rows(),
        figures=figures,
    )
    write_output_file(output_directory / "index.html", html)


def _draw_detections(image: BgrImage, detections: FrameDetections) -> None:
    """Draws the moving and the stationary boxes on `image` in place, in different colours."""
    for boxes, colour in ((detections.moving, BOX_COLOUR), (detections.stationary, STATIONARY_BOX_COLOUR)):
        for box in boxes.round().astype(int).tolist():
            cv2.rectangle(image, box, colour, 2)


def _format_row(label: str, difference: PairedDifference) -> tuple[str, ...]:
    """Returns the table cells: `label`, the baseline mean, the tuned mean, their difference and its interval."""
    interval_text = "{:+.2f} to {:+.2f}".format(*difference.interval) if difference.interval else "too few pairs"
    return label, f"{difference.owner:.2f}", f"{difference.tuned:.2f}", f"{difference.difference:+.2f}", interval_text
