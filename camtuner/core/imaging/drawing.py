"""Draws boxes and captions on images."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, resize_image

PANEL_WIDTH_PX = 640
CAPTION_HEIGHT_PX = 30
BOX_COLOUR = (60, 255, 60)
TEXT_COLOUR = (0, 0, 0)
BORDER_COLOUR = (255, 255, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_boxes(image: BgrImage, boxes: Iterable[tuple[Sequence[float], str]]) -> BgrImage:
    """Returns a copy of `image` with labelled boxes. Each box is left, top, width and height, in pixels."""
    canvas = image.copy()
    font_scale = max(image.shape[1] / 1600, 0.4)
    for box, label in boxes:
        left, top, width, height = map(round, box)
        cv2.rectangle(canvas, (left, top, width, height), BOX_COLOUR, round(4 * font_scale))
        (text_width, text_height), descent = cv2.getTextSize(label, FONT, font_scale, 1)
        label_top = max(top - text_height - descent, 0)
        cv2.rectangle(canvas, (left, label_top, text_width, text_height + descent), BOX_COLOUR, cv2.FILLED)
        cv2.putText(canvas, label, (left, label_top + text_height), FONT, font_scale, TEXT_COLOUR, 1, cv2.LINE_AA)
    return canvas


def add_caption(image: BgrImage, caption: str) -> BgrImage:
    """Returns `image` at a width of `PANEL_WIDTH_PX`, in a white border that has `caption` at the top."""
    panel_height = max(PANEL_WIDTH_PX * image.shape[0] // image.shape[1], 1)
    panel = resize_image(image, PANEL_WIDTH_PX, panel_height)
    canvas = cv2.copyMakeBorder(panel, CAPTION_HEIGHT_PX, 4, 4, 4, cv2.BORDER_CONSTANT, value=BORDER_COLOUR)
    (unscaled_text_width, _), _ = cv2.getTextSize(f"{caption} ", FONT, 1, 1)
    font_scale = min(0.6, (PANEL_WIDTH_PX - 6) / unscaled_text_width)
    cv2.putText(canvas, caption, (6, CAPTION_HEIGHT_PX - 9), FONT, font_scale, TEXT_COLOUR, 1, cv2.LINE_AA)
    return np.asarray(canvas, np.uint8)
