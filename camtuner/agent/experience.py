"""An agent's statistics for each lighting cell (quantized lighting), used by its searches and by `qtable show`."""

from collections.abc import Iterable
from dataclasses import dataclass

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.measurements import Measurements
from camtuner.scene.lighting import get_lighting_cell


@dataclass
class Experience:
    """An agent's statistics in one lighting cell. The field names are keys of the policy file and of `--json`."""

    light: Measurements
    """The measurements of the lighting."""
    home: ImageAdjustment
    """The baseline adjustment at the latest search."""
    preferred: ImageAdjustment
    """The best adjustment that the agent has found."""
    gain_points: float = 0.0
    """The estimated gain of `preferred` over `home`."""
    decisions: int = 0
    """The number of searches, or of steps for `PaperAgent`, on a camera."""
    previews: int = 0
    """The number of previews that those searches scored."""
    writes: int = 0
    """The number of writes to the camera."""
    undone: int = 0
    """The number of those writes that were undone."""
    scenes: int = 0
    """The number of pre-training scenes."""


class ExperienceLog:
    """Holds one `Experience` for each lighting cell. It is the base class of both agents."""

    def __init__(self, experiences: Iterable[Experience]) -> None:
        self._experiences = {get_lighting_cell(experience.light): experience for experience in experiences}
        self.has_unsaved_changes = False

    @property
    def experiences(self) -> list[Experience]:
        """All experiences, as a new list, since the web page reads them from its own thread."""
        return list(self._experiences.values())

    @property
    def camera_experiences(self) -> list[Experience]:
        """The experiences with at least one decision on a camera, as opposed to pre-training alone."""
        return [experience for experience in self.experiences if experience.decisions]

    def list_top_experiences(self, max_count: int) -> list[Experience]:
        """Returns up to `max_count` lighting experiences with the most decisions on a camera, sorted darkest first.

        If none has a decision, it selects those with the most pre-training scenes.
        """
        experiences = self.camera_experiences or self.experiences
        experiences.sort(key=lambda experience: (experience.decisions, experience.scenes), reverse=True)
        return sorted(experiences[:max_count], key=lambda experience: experience.light.brightness)

    def get_experience(self, lighting: Measurements, baseline: ImageAdjustment) -> Experience:
        """Returns the experience for the cell of `lighting`. For a new cell, it adds one that prefers `baseline`."""
        return self._experiences.setdefault(get_lighting_cell(lighting), Experience(lighting, baseline, baseline))
