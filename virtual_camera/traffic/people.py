"""Draws people whose heads are photographs from the user's directory of identities."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import resize_image
from virtual_camera.imaging.pedestrians import CANVAS_HEIGHT_PX, CANVAS_WIDTH_PX, draw_pedestrian
from virtual_camera.traffic.carriers import Carrier, to_linear_layer

PERSON_HEIGHT_FACES = 8
HEAD_HEIGHT_FACES = 1.22
"""The height of a photograph of a head, from the hair to the chin, as a multiple of the face's height."""
FACE_TOP_FACES = 0.19
"""The distance from the top of the photograph to the top of the face's box."""
FACE_ASPECT_RATIO = 0.8
HEAD_ASPECT_RATIO = 0.82
"""The ratio of width to height of the central part of a photograph that is used."""


class HeadPhotograph(NamedTuple):
    """An image file that is cropped to one person's head, from the hair to the chin."""

    identity: str
    path: Path


@dataclass(frozen=True)
class PersonSource:
    """The `CarrierSource` of people. Each has one of `photographs` as its head."""

    photographs: tuple[HeadPhotograph, ...]
    subject: ClassVar[Literal["face"]] = "face"
    typical_size_fraction = 0.095
    """A face height at which the whole person is in view, as a fraction of the height of the view."""
    row_fraction = 0.16
    carrier_width_ratio = PERSON_HEIGHT_FACES * CANVAS_WIDTH_PX / CANVAS_HEIGHT_PX
    size_per_height = 1.0

    def create_carrier(self, size_px: int, rng: np.random.Generator) -> Carrier:
        """Returns a person in random clothes, with a random photograph whose face is `size_px` high."""
        identity, path = self.photographs[rng.integers(len(self.photographs))]
        width = round(self.carrier_width_ratio * size_px)
        body = to_linear_layer(draw_pedestrian(rng))
        pixels = cv2.resize(body, (width, PERSON_HEIGHT_FACES * size_px), interpolation=cv2.INTER_LINEAR)
        head = _load_head(path, round(HEAD_HEIGHT_FACES * size_px))
        head_left = (width - head.shape[1]) // 2
        head_region = pixels[: len(head), head_left : head_left + head.shape[1]]
        head_region[:] = head + head_region * (1 - head[..., 3:])
        return Carrier(pixels, get_face_box(width, len(head)), identity)


def get_face_box(width_px: int, head_height_px: int) -> tuple[int, int, int, int]:
    """Returns the left, top, width and height of the face in an image of `width_px` with a head at its top centre."""
    face_height_px = head_height_px / HEAD_HEIGHT_FACES
    face_width_px = round(FACE_ASPECT_RATIO * face_height_px)
    return (width_px - face_width_px) // 2, round(FACE_TOP_FACES * face_height_px), face_width_px, round(face_height_px)


def _load_head(path: Path, height_px: int) -> np.ndarray:
    """Returns the photograph at `path` as a linear layer of `height_px`, with its corners transparent."""
    image = read_image(path)
    excess_width_px = max(image.shape[1] - round(HEAD_ASPECT_RATIO * len(image)), 0)
    image = image[:, excess_width_px // 2 : image.shape[1] - excess_width_px // 2]
    width_px = max(round(height_px * image.shape[1] / len(image)), 1)
    x = np.linspace(-1, 1, width_px)
    y = np.linspace(-1, 1, height_px)[:, None]
    radii = np.cbrt(np.abs(x) ** 3 + np.abs(y) ** 3)
    alpha = (255 * (1.04 - radii) / 0.08).clip(0, 255).astype(np.uint8)
    return to_linear_layer(np.dstack([resize_image(image, width_px, height_px), alpha]))
