"""Draws a millisecond timestamp overlay on frames, in a 5x7 bitmap font that is defined here."""

import numpy as np

GLYPHS = (
    "01110 10001 10011 10101 11001 10001 01110",
    "00100 01100 00100 00100 00100 00100 01110",
    "01110 10001 00001 00010 00100 01000 11111",
    "11110 00001 00001 01110 00001 00001 11110",
    "00010 00110 01010 10010 11111 00010 00010",
    "11111 10000 11110 00001 00001 10001 01110",
    "01110 10000 10000 11110 10001 10001 01110",
    "11111 00001 00010 00100 01000 01000 01000",
    "01110 10001 10001 01110 10001 10001 01110",
    "01110 10001 10001 01111 00001 00001 01110",
)
"""The bitmap rows of the digits 0 to 9."""


def _render_glyph(glyph):
    """Returns an element of `GLYPHS` as a 16x16 greyscale image, scaled by two and padded."""
    bitmap = [[255 * int(bit) for bit in row] for row in glyph.split()]
    return np.pad(np.kron(bitmap, np.ones((2, 2))), ((1, 1), (3, 3)))


DIGIT_IMAGES = [_render_glyph(glyph) for glyph in GLYPHS]
"""The 16x16 image of each digit."""


def create_timestamps_ms(first_ms, frame_count):
    """Returns the integer timestamps of `frame_count` consecutive frames at 15 frames per second."""
    return first_ms + np.rint(np.arange(frame_count) * 1000 / 15).astype(int)


def draw_timestamp(frame, timestamp, left=25, top=340):
    """Returns a copy of `frame` with the digits of `timestamp` on a black bar. An empty string draws only the bar."""
    frame = frame.copy()
    bottom = top + 16
    frame[top:bottom, left : left + 160] = 0
    digits = str(timestamp)
    if digits:
        text_image = np.hstack([DIGIT_IMAGES[int(digit)] for digit in digits])
        frame[top:bottom, left : left + 16 * len(digits)] = text_image[..., None]
    return frame
