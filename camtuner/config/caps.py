"""The schema of a camera's `caps` section."""

from typing import Self

from pydantic import (
    Field,
    model_validator,
)

from camtuner.config.section import Section


class Caps(Section):
    """Limits on how far tuned settings may alter the recording, relative to the baseline."""

    added_clipping_percent: float = Field(3.0, ge=0, le=100)
    """The maximum percentage of the image that a change may turn black or white (clip), in the current or a recent
    lighting condition.
    """
    darkest_level: float = Field(85.0, ge=0, le=255)
    """The minimum mean grey level, out of 255. If the level under your settings is below 100, the value is a percentage
    of that level.
    """
    daylight_clipping_percent: float = Field(25.0, ge=0, le=100)
    """The maximum added clipping if the tuned settings stayed on in clear daylight. A typical day is assumed until the
    camera has seen one.
    """
    dark_clipping_percent: float = Field(50.0, ge=0, le=100)
    """The maximum added clipping if the tuned settings stayed on in the darkest lighting that the camera has seen."""
    recent_light_s: float = Field(900.0, ge=0, le=86400)
    """The time for which a lighting condition that has ended still counts as recent, in seconds."""
    least_colour_percent: float = Field(70.0, ge=0, le=100)
    """The minimum colourfulness, in percent of that under your settings. Colour that is lost only through lower
    contrast is not counted.
    """
    size_growth_percent: float = Field(50.0, ge=0)
    """The maximum growth of a frame's JPEG size, in percent. If you set this key and not `video_size_ratio`, it also
    limits the video size.
    """
    clear_bits_per_pixel: float = Field(2.2, ge=0)
    """The JPEG size to which a low-contrast frame, as in fog, may always grow. The video may grow in proportion. The
    default is the size of a clear frame at JPEG quality 80.
    """
    analytic_loss_points: float = Field(0.5, ge=0)
    """The maximum estimated loss for any one of the camera's analytics, in points."""
    video_size_ratio: float = Field(3.0, ge=1)
    """The maximum predicted H.264 size, as a multiple of the size under your settings. A margin for error applies, so 3
    allows a predicted 2.5. If you set this key, even to its default, `clear_bits_per_pixel` no longer raises the limit.
    """

    @property
    def has_custom_size_cap(self) -> bool:
        """Whether the user has set `video_size_ratio` or `size_growth_percent` explicitly."""
        return not self.model_fields_set.isdisjoint({"video_size_ratio", "size_growth_percent"})

    @model_validator(mode="after")
    def _apply_size_growth_to_video(self) -> Self:
        """Derives `video_size_ratio` from an explicit `size_growth_percent`, unless it is explicit too."""
        if "size_growth_percent" in self.model_fields_set and "video_size_ratio" not in self.model_fields_set:
            object.__setattr__(self, "video_size_ratio", 1 + self.size_growth_percent / 100)  # The model is frozen.
        return self
