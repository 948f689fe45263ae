"""The ids of the image and exposure controls, and the percent scale of the image controls."""

from typing import NamedTuple


class ImageAdjustment(NamedTuple):
    """The input of a response model: each image control as a percentage of its range."""

    brightness: int = 50
    contrast: int = 50
    colour: int = 50
    sharpness: int = 50

    def __str__(self) -> str:
        """Lists the controls that are not at 50%."""
        return ", ".join(f"{name} {value}%" for name, value in self._asdict().items() if value != 50) or "all at 50%"


IMAGE_CONTROLS = ImageAdjustment._fields
NEUTRAL_ADJUSTMENT = ImageAdjustment()
EXPOSURE_CONTROLS = ("shutter", "gain", "exposure", "wdr", "defog", "denoise")
ALL_CONTROLS = IMAGE_CONTROLS + EXPOSURE_CONTROLS
