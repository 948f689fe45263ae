"""Rendered plates and the plate reader, as the subject of the recognition pipeline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.core.sampling import sample_log_uniform
from estimators.analytics.plate_reader import PlateReader
from estimators.training.signal.recognition import SubjectSample
from virtual_camera.imaging.plates import (
    BUILT_IN_FONTS,
    RETROREFLECTION_RANGE,
    Font,
    compute_plate_radiance,
    render_plate,
)
from virtual_camera.imaging.sensor import MID_GREY


@dataclass(frozen=True)
class PlateSubject:
    """The `RecognitionSubject` for plates. A plate is recognised if its whole text is read correctly."""

    fonts: Sequence[Font] = BUILT_IN_FONTS
    name: str = "plate"
    height_range_px: tuple[float, float] = (32 / PLATE_ASPECT_RATIO, 260 / PLATE_ASPECT_RATIO)
    max_blur_heights: float = 0.7
    """This is about 1.5 character widths."""
    speed_range: tuple[float, float] = (4.0, 100.0)

    def sample_level_stops(self, rng: np.random.Generator, *, is_infrared: bool, is_test: bool) -> float:
        """Returns log2 of a white ground's level in a correctly exposed scene. Infrared light is retroreflected."""
        if not is_test:
            return rng.uniform(-6.5, 1.5) if rng.random() < 0.6 else rng.uniform(-1, 8.5)
        if is_infrared:
            return math.log2(MID_GREY * sample_log_uniform(*RETROREFLECTION_RANGE, rng))
        return rng.uniform(-3.5, 0.5)

    def draw_sample(self, rng: np.random.Generator, height_px: float, *, is_test: bool) -> SubjectSample:
        """Returns a plate of a random region. Its text is random, so none needs to be held out."""
        plate = render_plate(rng, round(PLATE_ASPECT_RATIO * height_px), fonts=self.fonts)
        return SubjectSample(compute_plate_radiance(plate, 1.0), plate.text)

    def recognise_crops(self, crops: Sequence[BgrImage], identities: Sequence[str]) -> list[bool]:
        """Returns whether the reader's text for each of `crops` equals its identity."""
        return [text == identity for text, identity in zip(self._reader.read_texts(crops), identities, strict=True)]

    @cached_property
    def _reader(self) -> PlateReader:
        """The shipped reader, which each worker process loads on first use."""
        return PlateReader()


def list_fonts(directory: Path | None) -> tuple[Font, ...]:
    """Returns the built-in fonts and any in `directory`. Raises `InvalidInputError` if it is given but has none."""
    paths = sorted(directory.rglob("*.[ot]tf")) if directory else []
    if directory and not paths:
        raise InvalidInputError(f"{directory} holds no .ttf or .otf file. Correct or omit --fonts.")
    return (*BUILT_IN_FONTS, *paths)
