"""Measures the clipping that camera settings cause in the recorded image."""

from camtuner.core.imaging.images import BgrImage, to_grey
from camtuner.scene.previews import BLACK_LEVEL, WHITE_LEVEL


def measure_clipping(image: BgrImage) -> tuple[float, float]:
    """Returns the percentages of pixels that are clipped to black and to white."""
    levels = to_grey(image)
    black_percent = 100 * float((levels <= BLACK_LEVEL).mean())
    white_percent = 100 * float((levels >= WHITE_LEVEL).mean())
    return black_percent, white_percent
