"""Renders licence plates with random text in the formats of many countries, and composites them in linear light."""

import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import DISPLAY_GAMMA, BgrImage, to_grey
from camtuner.core.sampling import sample_log_uniform
from virtual_camera.imaging.compositing import LENS_BLUR_PX, composite_subject
from virtual_camera.imaging.weather import TO_LINEAR

Item = TypeVar("Item")
Colour = tuple[float, float, float]
"""The linear reflectance in blue, green and red, relative to a white plate's ground."""
Font = Path | str
"""A TrueType or OpenType file, or one of `BUILT_IN_FONTS`."""

BUILT_IN_FONTS = ("pillow", "opencv")
PLATE_LETTERS = "ABCDEFGHIJKLMNPRSTUVWXYZ"
"""Most countries omit O and Q, or print them like a zero."""
CANVAS_WIDTH_PX = 320
"""The width at which a plate is drawn, before it is resized."""
GLYPH_SIZE_PX = 96
INK_LEVEL_RANGE = (0.03, 0.3)
"""The range of the characters' linear level, as a fraction of the ground's."""
RETROREFLECTION_RANGE = (10.0, 300.0)
"""The range of a plate's level under a camera's infrared light, as a multiple of the scene's mean level."""
WHITE: Colour = (1.0, 1.0, 1.0)
YELLOW: Colour = (0.08, 0.8, 1.0)
BLUE: Colour = (0.45, 0.06, 0.02)
US_STATES = ("TEXAS", "OHIO", "FLORIDA", "NEW YORK", "CALIFORNIA", "OREGON", "VIRGINIA", "ARIZONA", "MICHIGAN")


class Plate(NamedTuple):
    """A rendered plate."""

    image: BgrImage
    """The content of the plate's bounding box, in which a clean white ground is 255."""
    text: str
    """The registration, in capital letters and digits, without separators."""
    region: str
    """The key of its format in `PLATE_FORMATS`."""


class PlateFormat(NamedTuple):
    """The layout of one region's plates."""

    aspect_ratio: float
    patterns: tuple[str, ...]
    """In each pattern, L is a letter, D a digit, A either and * an emblem. Hyphens and spaces are literal."""
    character_height: float
    """The height of the characters, as a fraction of the plate's."""
    grounds: tuple[Colour, ...] = (WHITE,)
    side_labels: tuple[str, ...] = ()
    """The country codes of the blue band on the left. An empty code omits the band."""
    headings: tuple[str, ...] = ()
    """The names that may be printed above the registration."""
    has_heading_band: bool = False
    has_graphics: bool = False


PLATE_FORMATS = {
    "eu": PlateFormat(
        4.7,
        ("LL*LL DDD", "L*LL DDDD", "LL-DDD-LL", "DDDD LLL", "LL*DDDLL", "DLD*DDDD", "LL DDDDL", "LLL DDD", "LLL*DDDDD"),
        0.68,
        side_labels=("D", "F", "E", "I", "PL", "CZ", "SK", "S", ""),
    ),
    "netherlands": PlateFormat(4.7, ("DD-LLL-D", "LL-DDD-L", "D-LLL-DD"), 0.66, (YELLOW,), side_labels=("NL",)),
    "uk": PlateFormat(4.7, ("LLDD LLL", "LDDD LLL"), 0.71, (WHITE, YELLOW), side_labels=("UK", "", "")),
    "us": PlateFormat(
        2.0,
        ("DLLLDDD", "LLL-DDDD", "LLL*DDDD", "DDD LLL", "LLL*LDD"),
        0.46,
        (WHITE, WHITE, WHITE, YELLOW),
        headings=US_STATES,
        has_graphics=True,
    ),
    "brazil": PlateFormat(3.1, ("LLLDLDD", "LLL-DDDD"), 0.52, headings=("BRASIL",), has_heading_band=True),
    "argentina": PlateFormat(3.1, ("LL DDD LL",), 0.5, headings=("ARGENTINA",), has_heading_band=True),
    "india": PlateFormat(4.2, ("LL DD LL DDDD", "LLDDL DDDD"), 0.58, (WHITE, WHITE, YELLOW), side_labels=("IND", "")),
    "australia": PlateFormat(
        2.8, ("LLL*DDD", "DLL*DLL", "LL-DD-LL"), 0.54, (WHITE, WHITE, YELLOW), headings=("VICTORIA", "QUEENSLAND")
    ),
    "south-africa": PlateFormat(4.6, ("LL DD LL LL", "LL DDD-DDD"), 0.66, has_graphics=True),
    "personalized": PlateFormat(4.7, ("AAAAAAA", "AAA AAA", "AA*AAAAA"), 0.68, side_labels=("A", "B", "")),
}
REGION_WEIGHTS = {"eu": 5, "us": 3, "uk": 2}
"""The relative frequency of a region when none is requested. The others have a weight of 1."""


def render_plate(
    rng: np.random.Generator, width_px: int, region: str | None = None, fonts: Sequence[Font] = BUILT_IN_FONTS
) -> Plate:
    """Returns a random plate of `region`, or of a random region, whose bounding box is `width_px` wide.

    Its font is one of `fonts`. Raises `InvalidInputError` if `region` is not in `PLATE_FORMATS`.
    """
    if region is None:
        weights = np.array([REGION_WEIGHTS.get(name, 1) for name in PLATE_FORMATS])
        region = str(rng.choice(list(PLATE_FORMATS), p=weights / weights.sum()))
    if region not in PLATE_FORMATS:
        raise InvalidInputError(f"There is no plate region '{region[:40]}'. Choose from: {', '.join(PLATE_FORMATS)}.")
    plate_format = PLATE_FORMATS[region]
    alphabets = {"L": PLATE_LETTERS, "D": string.digits, "A": PLATE_LETTERS + string.digits}
    symbols = "".join(_choose_item(alphabets.get(code, code), rng) for code in _choose_item(plate_format.patterns, rng))
    reflectance = _draw_plate(plate_format, symbols, _choose_item(fonts, rng), rng)
    reflectance = _mount_plate(_add_dirt(reflectance, rng), rng)
    height_px = max(round(width_px * reflectance.shape[0] / reflectance.shape[1]), 1)
    interpolation = cv2.INTER_AREA if width_px < reflectance.shape[1] else cv2.INTER_LINEAR
    reflectance = cv2.resize(reflectance, (max(width_px, 1), height_px), interpolation=interpolation)
    image = cv2.convertScaleAbs(cv2.pow(reflectance, 1 / DISPLAY_GAMMA), alpha=255)
    return Plate(np.asarray(image, np.uint8), "".join(filter(str.isalnum, symbols)), region)


def compute_plate_radiance(plate: Plate, level: float, *, is_infrared: bool = False) -> np.ndarray:
    """Returns the linear float32 BGR radiance of `plate`, with a white ground at `level`, which may far exceed 1."""
    image = cv2.merge([to_grey(plate.image)] * 3) if is_infrared else plate.image
    return np.asarray(cv2.LUT(image, TO_LINEAR * np.float32(level)), np.float32)


def composite_plate(
    radiance: np.ndarray,
    plate: Plate,
    centre_px: tuple[float, float],
    level: float,
    blur_px: tuple[float, float] = (0.0, 0.0),
    *,
    is_infrared: bool = False,
    lens_blur_px: float = LENS_BLUR_PX,
) -> None:
    """Draws `plate` into linear `radiance` in place, with a white ground at `level` in the units of `radiance`.

    `blur_px` is the plate's displacement in x and y during the exposure. Nothing is clipped, so an overexposed ground
    spreads over the characters, as on a real sensor.
    """
    plate_radiance = compute_plate_radiance(plate, level, is_infrared=is_infrared)
    composite_subject(radiance, plate_radiance, centre_px, blur_px, lens_blur_px)


def _draw_plate(plate_format: PlateFormat, symbols: str, font: Font, rng: np.random.Generator) -> np.ndarray:
    """Returns the linear reflectance of a clean, frontal plate that shows `symbols`."""
    width = CANVAS_WIDTH_PX
    height = round(width / plate_format.aspect_ratio)
    ground = np.array(_choose_item(plate_format.grounds, rng))
    ink = ground * sample_log_uniform(*INK_LEVEL_RANGE, rng)
    canvas = np.full((height, width, 3), ground, np.float32)
    if plate_format.has_graphics:
        for _ in range(rng.integers(4)):
            centre = rng.integers((width, height)).tolist()
            axes = rng.integers(8, (width // 2, height // 2)).tolist()
            cv2.ellipse(canvas, centre, axes, 0, 0, 360, (ground * rng.uniform(0.5, 1, 3)).tolist(), cv2.FILLED)
        ink[rng.integers(3)] *= rng.uniform(1, 2)
    left = width * rng.uniform(0.03, 0.07)
    right = width - left
    if side_label := _choose_item(plate_format.side_labels or ("",), rng):
        band_width = round(0.085 * width)
        canvas[:, :band_width] = BLUE
        cv2.circle(canvas, (band_width // 2, height // 3), band_width // 3, YELLOW)
        _draw_text(canvas, side_label, (5, 0.62 * height, band_width - 4, 0.86 * height), font, WHITE)
        left += 0.85 * band_width
    centre_y = 0.5 * height
    if plate_format.headings:
        centre_y = 0.58 * height
        heading = _choose_item(plate_format.headings, rng)
        half_width = len(heading) * width * rng.uniform(0.018, 0.03)
        if plate_format.has_heading_band:
            canvas[: round(0.24 * height)] = BLUE
        heading_colour = WHITE if plate_format.has_heading_band else rng.uniform(0.03, 0.4, 3).tolist()
        heading_box = (width / 2 - half_width, 0.07 * height, width / 2 + half_width, 0.2 * height)
        _draw_text(canvas, heading, heading_box, font, heading_colour)
    half_height = height * plate_format.character_height * rng.uniform(0.45, 0.53)
    text_box = (left, centre_y - half_height, right, centre_y + half_height)
    stroke_px = int(rng.integers(4))
    _draw_text(canvas, symbols, text_box, font, ink.tolist(), stroke_px, character_fill=rng.uniform(0.74, 0.9))
    if rng.random() < 0.7:
        cv2.rectangle(canvas, (1, 1), (width - 2, height - 2), ink.tolist(), int(rng.integers(1, 4)))
    return canvas


def _draw_text(
    canvas: np.ndarray,
    symbols: str,
    box: tuple[float, float, float, float],
    font: Font,
    colour: Sequence[float],
    stroke_px: int = 1,
    character_fill: float = 0.85,
) -> None:
    """Draws `symbols` at a fixed pitch across `box` (left, top, right, bottom). A separator takes half of the pitch.

    `character_fill` is the width of a character as a fraction of the pitch.
    """
    left, top, right, bottom = box
    advances = [1.0 if symbol.isalnum() else 0.5 for symbol in symbols]
    pitch = (right - left) / sum(advances)
    height = round(bottom - top)
    centres_x = left + pitch * (np.cumsum(advances) - np.divide(advances, 2))
    centre_y = round((top + bottom) / 2)
    coverage = np.zeros(canvas.shape[:2], np.float32)
    for symbol, centre_x in zip(symbols, centres_x.tolist(), strict=True):
        if symbol.isalnum():
            glyph = _render_glyph(font, symbol, stroke_px)
            relative_width = min(glyph.shape[1] / _render_glyph(font, "0", stroke_px).shape[1], 1.08)
            width = max(round(pitch * character_fill * relative_width), 1)
            glyph_region = coverage[round(top) :, round(centre_x - width / 2) :][:height, :width]
            glyph_region[:] = cv2.resize(glyph, (width, height), interpolation=cv2.INTER_AREA)
        elif symbol == "-":
            coverage[centre_y - 2 : centre_y + 3, round(centre_x - pitch / 6) : round(centre_x + pitch / 6)] = 1
        elif symbol == "*":
            cv2.circle(coverage, (round(centre_x), centre_y), round(pitch / 5), (0.6,), cv2.FILLED)
    canvas += coverage[..., None] * (np.array(colour, np.float32) - canvas)


@cache
def _render_glyph(font: Font, character: str, stroke_px: int) -> np.ndarray:
    """Returns the coverage of `character`, from 0 to 1, cropped to its bounds and thickened by `stroke_px`."""
    size = GLYPH_SIZE_PX
    if font == "opencv":
        mask = np.zeros((2 * size, 2 * size), np.uint8)
        cv2.putText(mask, character, (size // 3, size * 3 // 2), cv2.FONT_HERSHEY_SIMPLEX, 3, (255,), 6, cv2.LINE_AA)
    else:
        typeface = ImageFont.load_default(size) if font == "pillow" else ImageFont.truetype(font, size)
        image = Image.new("L", (2 * size, 2 * size))
        ImageDraw.Draw(image).text((size // 3, size // 3), character, fill=255, font=typeface)
        mask = np.array(image)
    thick_mask = cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * stroke_px + 1,) * 2))
    left, top, width, height = cv2.boundingRect(thick_mask)
    return np.asarray(thick_mask[top : top + height, left : left + width] / 255, np.float32)


def _add_dirt(reflectance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns `reflectance` darkened by smooth random patches, and with two bolts."""
    height, width = reflectance.shape[:2]
    dirt = 0.5 * rng.random() ** 2 * rng.random((3, 8), np.float32)
    dirty_reflectance = reflectance * (1 - cv2.resize(dirt, (width, height)))[..., None]
    bolt_x = round(width * rng.uniform(0.15, 0.3))
    for x in (bolt_x, width - bolt_x):
        cv2.circle(dirty_reflectance, (x, height // 10), 3, (rng.uniform(0.1, 0.9),) * 3, cv2.FILLED)
    return np.asarray(dirty_reflectance, np.float32)


def _mount_plate(reflectance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns `reflectance` slightly skewed on a dark holder, within a tight or a loose bounding box."""
    height, width = reflectance.shape[:2]
    skew = np.array([[1, rng.normal(0, 0.04)], [rng.normal(0, 0.018), 1]])
    margin_px = width * rng.uniform(-0.005, 0.04) * rng.random()
    box_size = np.abs(skew) @ (width, height) + 2 * margin_px
    transform = np.column_stack([skew, (box_size - skew @ (width, height)) / 2])
    holder_colour = (sample_log_uniform(0.005, 0.15, rng),) * 3
    return cv2.warpAffine(reflectance, transform, np.rint(box_size).astype(int).tolist(), borderValue=holder_colour)


def _choose_item(items: Sequence[Item], rng: np.random.Generator) -> Item:
    """Returns a uniformly random one of `items`, with its own type, which `rng.choice` would convert."""
    return items[int(rng.integers(len(items)))]
