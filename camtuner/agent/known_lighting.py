"""The lighting conditions that an agent has experience of, named and ordered for display."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from camtuner.agent.experience import Experience, ExperienceLog
from camtuner.core.conditions import Condition, format_condition
from camtuner.core.controls.device import Control
from camtuner.core.controls.formatting import format_change
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.values import Values
from camtuner.core.imaging.measurements import Measurements
from camtuner.scene.lighting import describe_lighting, get_lighting_cell
from camtuner.store.records import CameraRecord

NAME_SUFFIX_TEMPLATES = (
    "grey {level:.0f}",
    "spread {spread:.0f}",
    "colour {colour:.0f}",
    "detail {sharpness:.2f}",
    "no. {number}",
)
"""The suffixes that are appended, in this order, to make duplicate names unique."""


class KnownLighting(NamedTuple):
    """A lighting condition's display name and experience, and whether it is the camera's current lighting."""

    name: str
    experience: Experience
    is_current: bool

    def format_title(self, condition: Condition | None) -> str:
        """Returns `name`, prefixed with "Now" and `condition` if this is the current lighting.

        `name` describes the image, which auto-exposure keeps bright at night, so it can mislead without `condition`.
        """
        if not self.is_current:
            return self.name
        prefix = f"Now ({format_condition(condition)})" if condition else "Now"
        return f"{prefix}: {self.name}"

    def format_preference(self, record: CameraRecord | None) -> str:
        """Returns text for the change from the baseline to the agent's preferred adjustment, or "your settings" if they
        are equal.

        Values are in the camera's units, or in percent if `record` is None, as for a policy without a camera.
        """
        baseline = _convert_to_values(self.experience.home, record)
        preferred = _convert_to_values(self.experience.preferred, record)
        return format_change(baseline, preferred) or "your settings"


def list_known_lighting(
    agent: ExperienceLog, max_count: int, current_lighting: Measurements | None = None
) -> list[KnownLighting]:
    """Returns up to `max_count` lighting conditions that `agent` has experience of, each with a unique display name.

    The current one is first, if it is known. The most visited ones follow, darkest first.
    """
    current_cell = get_lighting_cell(current_lighting) if current_lighting else None
    current_experiences = [
        experience for experience in agent.camera_experiences if get_lighting_cell(experience.light) == current_cell
    ]
    top_experiences = agent.list_top_experiences(max_count)
    other_experiences = [experience for experience in top_experiences if experience not in current_experiences]
    experiences = [*current_experiences, *other_experiences][:max_count]
    names = _create_names(experiences)
    return [
        KnownLighting(name, experience, experience in current_experiences)
        for name, experience in zip(names, experiences, strict=True)
    ]


def _convert_to_values(adjustment: ImageAdjustment, record: CameraRecord | None) -> Values:
    """Returns `adjustment` as a dict by control name, in the units of the camera in `record`, or as strings like "50%"
    if those units are unknown.
    """
    percents = adjustment._asdict()
    if not (record and record.identity.scales):
        return {name: f"{percent}%" for name, percent in percents.items()}
    scales = record.identity.scales.items()
    return {
        name: Control.from_range(*bounds).find_nearest_value(percents[name])
        for name, bounds in scales
        if name in percents
    }


def _create_names(experiences: Sequence[Experience]) -> list[str]:
    """Returns a unique display name for each of `experiences`, with only as many suffixes as that needs."""
    names = [describe_lighting(experience.light) for experience in experiences]
    for template in NAME_SUFFIX_TEMPLATES:
        name_counts = Counter(names)
        for index, experience in enumerate(experiences):
            if name_counts[names[index]] > 1:
                lighting = experience.light
                fields = {
                    "level": 255 * min(lighting.brightness, 1),
                    "spread": 255 * lighting.contrast,
                    "number": index + 1,
                }
                names[index] += ", " + template.format(**fields, **lighting._asdict())
    return names
