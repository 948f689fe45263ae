"""Compares Frigate's plate reads or face recognitions under the baseline and the tuned settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from camtuner.scene.subjects.estimate import Subject
from camtuner.tools.audit.blocks import Arm
from camtuner.tools.audit.frigate_counts import BlockCounts
from camtuner.tools.audit.verdict import PairedDifference

RECOGNITION_NAMES: dict[Subject, str] = {"plate": "plates read", "face": "faces recognised"}
CARRIER_NAMES: dict[Subject, str] = {"plate": "vehicles", "face": "people"}


@dataclass(frozen=True)
class RecognitionComparison:
    """The recognitions under both settings. The field names are keys in the output of `camtuner audit --json`."""

    subject: Subject
    per_hour: PairedDifference
    percent: PairedDifference | None
    """The percentage of carriers that were recognised, over the pairs in which both blocks have a carrier.

    It is None if there is no such pair, or if Frigate tracks no carriers on the camera.
    """
    verdict_basis: Literal["percent", "per_hour"]
    """The name of the field that determines the verdict."""

    @classmethod
    def from_pairs(
        cls, subject: Subject, pairs: Sequence[Mapping[Arm, BlockCounts]], *, has_carriers: bool
    ) -> "RecognitionComparison":
        """Compares the counts in `pairs`.

        The percentage determines the verdict where it can, because the amount of traffic does not affect it. Settings
        that hide carriers from the detector can raise it while fewer are recognised, so the rate determines the verdict
        if the two change in opposite directions.
        """
        per_hour = PairedDifference.from_counts(
            [pair["owner"].recognitions_per_hour for pair in pairs],
            [pair["tuned"].recognitions_per_hour for pair in pairs],
        )
        populated_pairs = [pair for pair in pairs if all(block.object_count for block in pair.values())]
        if not (has_carriers and populated_pairs):
            return cls(subject, per_hour, None, "per_hour")
        percent = PairedDifference.from_counts(
            [_compute_recognized_percent(pair["owner"]) for pair in populated_pairs],
            [_compute_recognized_percent(pair["tuned"]) for pair in populated_pairs],
        )
        has_same_direction = percent.difference * per_hour.difference > 0
        return cls(subject, per_hour, percent, "percent" if percent.interval and has_same_direction else "per_hour")

    @property
    def decisive_difference(self) -> PairedDifference:
        """The comparison that determines the verdict."""
        return self.percent if self.percent and self.verdict_basis == "percent" else self.per_hour

    @property
    def rate_unit(self) -> str:
        """The unit of `per_hour`, as text."""
        return f"{RECOGNITION_NAMES[self.subject]} an hour"

    @property
    def percent_unit(self) -> str:
        """The unit of `percent`, as text."""
        return f"{RECOGNITION_NAMES[self.subject]} per 100 {CARRIER_NAMES[self.subject]}"

    @property
    def unit(self) -> str:
        """The unit of `decisive_difference`, as text."""
        return self.percent_unit if self.verdict_basis == "percent" else self.rate_unit


def _compute_recognized_percent(block: BlockCounts) -> float:
    """Returns the percentage of the objects in `block` that were recognised. It must have at least one object."""
    return 100 * block.recognition_count / block.object_count
