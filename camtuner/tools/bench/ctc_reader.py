"""Reads plates with a general text recognizer, independently of the reader that labels the training data."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from estimators.analytics.plate_reader import PlateReader, decode_ctc, normalize_plate_text
from estimators.onnx_sessions import open_session

ALPHABET_KEY = "character"
"""The metadata key under which a PP-OCR recognition model lists its characters, one on each line."""
DEFAULT_INPUT_HEIGHT_PX = 48
DEFAULT_INPUT_ASPECT_RATIO = 4
"""The input's ratio of width to height, if the model accepts any width. It fits ten characters."""


class CtcReader:
    """A text line recognizer in PP-OCR's convention, with connectionist temporal classification (CTC).

    Its input is N x 3 x H x W, in BGR from -1 to 1. Its output is N x steps x classes, and class 0 is the blank.
    """

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self._session = session
        self._alphabet = read_alphabet(session)
        model_input = session.get_inputs()[0]
        height, width = model_input.shape[2:]
        height_px = height if isinstance(height, int) else DEFAULT_INPUT_HEIGHT_PX
        width_px = width if isinstance(width, int) else DEFAULT_INPUT_ASPECT_RATIO * height_px
        self._input_name = model_input.name
        self._input_size_px = (width_px, height_px)

    def read_texts(self, crops: Sequence[BgrImage]) -> list[str]:
        """Returns the capitals and digits in each of `crops`. O and Q become 0, as no rendered plate has them."""
        return [self._read_text(crop) for crop in crops]

    def _read_text(self, crop: BgrImage) -> str:
        """Returns the normalized greedy decoding of the model's output for one `crop`."""
        batch = cv2.dnn.blobFromImage(crop, 1 / 127.5, self._input_size_px, (127.5, 127.5, 127.5))
        (scores,) = self._session.run(None, {self._input_name: batch})[0]
        return normalize_plate_text(decode_ctc(scores.T, self._alphabet)).replace("Q", "0")


def read_alphabet(session: onnxruntime.InferenceSession) -> list[str]:
    """Returns the character of each output class of the PP-OCR recognition model in `session`."""
    return ["", *session.get_modelmeta().custom_metadata_map[ALPHABET_KEY].splitlines(), " "]


def load_reader(path: Path) -> CtcReader | PlateReader:
    """Returns a `CtcReader` if the ONNX file at `path` lists its alphabet, and otherwise a `PlateReader`.

    Raises `InvalidInputError` if the file is neither.
    """
    remedy = f"Give --reader a PP-OCR recognition model with the metadata key '{ALPHABET_KEY}', or leave it out."
    try:
        session = open_session(path)
        if ALPHABET_KEY not in session.get_modelmeta().custom_metadata_map:
            return PlateReader(path)
        reader = CtcReader(session)
        reader.read_texts([np.zeros((8, 32, 3), np.uint8)])
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        raise InvalidInputError(f"Cannot read plates with {path}. {remedy}") from error
    return reader
