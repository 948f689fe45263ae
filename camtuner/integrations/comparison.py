"""A pair of real frames from before and after tuning. The frames exist only in memory, as JPEG bytes."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from camtuner.core.conditions import Condition
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import PROFILE_KEY, Value, Values, get_active_values
from camtuner.core.imaging.images import BgrImage, shrink_image
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.scene.subjects.tracks import Box
from camtuner.store.records import CameraRecord

JPEG_QUALITY = 80
MAX_JPEG_BYTES = 160_000
"""The size limit of one frame. A daylight frame of 960x540 needs about half of it, and a very noisy one more."""


class SubjectEvidence(IntEnum):
    """How it is known that a frame shows a moving subject, from the least to the most reliable."""

    NONE = auto()
    FRIGATE = auto()
    """Frigate reported a moving object at the time, but its position in this frame is unknown."""
    POLL = auto()
    BURST = auto()


@dataclass(frozen=True, eq=False)
class ComparisonFrame:
    """One real frame, with the Unix time and the active profile's settings of its capture."""

    jpeg: bytes
    at_s: float
    settings: Values
    evidence: SubjectEvidence = SubjectEvidence.NONE
    subject_box: Box | None = None
    """The bounding box of one moving subject, or None if its position is unknown."""

    @property
    def has_subject(self) -> bool:
        """Whether a moving subject was detected in the frame. One can be present without being detected."""
        return self.evidence != SubjectEvidence.NONE


@dataclass(frozen=True, eq=False)
class Comparison:
    """A frame under the baseline and a later one under tuned settings, both of one view in one lighting condition."""

    before: ComparisonFrame
    after: ComparisonFrame
    condition: Condition | None
    """The lighting condition of both frames, which may have ended since. None if it was not classified."""


class BaselineScope(NamedTuple):
    """The device, the profile and the baseline for which a frame counts as "before"."""

    device_key: str
    profile: Value | None
    baseline: Settings

    @classmethod
    def from_record(cls, record: CameraRecord) -> "BaselineScope":
        """Returns the scope of the profile that is active in `record`."""
        baseline = Settings(get_active_values(record.ownership.baseline))
        return cls(record.identity.key, record.ownership.values.get(PROFILE_KEY), baseline)


def encode_bounded_jpeg(image: BgrImage) -> bytes:
    """Returns `image` as a JPEG of at most `MAX_JPEG_BYTES`, downscaled as far as that requires."""
    jpeg = encode_jpeg(image, JPEG_QUALITY)
    pixel_count = image.shape[0] * image.shape[1]
    while len(jpeg) > MAX_JPEG_BYTES:
        pixel_count = int(0.95 * pixel_count * MAX_JPEG_BYTES / len(jpeg))
        jpeg = encode_jpeg(shrink_image(image, pixel_count), JPEG_QUALITY)
    return jpeg
