"""Reads the text of cropped licence plates, to label training data and to score benches. The daemon reads no plate."""

import re
import string
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage, to_grey
from estimators.onnx_sessions import open_session

SHIPPED_READER_PATH = Path(__file__).with_name("plate_reader_model") / "plate-reader.onnx"
ALPHABET = "-" + string.digits + string.ascii_uppercase
"""The character of each output class. Class 0 is the blank of connectionist temporal classification (CTC)."""
INPUT_WIDTH_PX = 128
INPUT_HEIGHT_PX = 32


class PlateReader:
    """A small convolutional network that reads one row of Latin capitals and digits."""

    def __init__(self, path: Path = SHIPPED_READER_PATH) -> None:
        """Loads the ONNX file at `path`. Raises `InvalidInputError` if it is not a plate reader."""
        remedy = "Check the path, or create one with scripts/build_plate_reader.py."
        try:
            self._session = open_session(path)
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise InvalidInputError(f"Cannot load {path} as an ONNX model. {remedy}") from error
        model_input = self._session.get_inputs()[0]
        if model_input.shape[1:] != [INPUT_HEIGHT_PX, INPUT_WIDTH_PX]:
            raise InvalidInputError(f"{path} is not a plate reader. {remedy}")
        self._input_name = model_input.name

    def read_texts(self, crops: Sequence[BgrImage]) -> list[str]:
        """Returns the text in each of `crops`, without separators. A crop is a plate's box and a small margin."""
        return [self._read_text(crop) if crop.size else "" for crop in crops]

    def _read_text(self, crop: BgrImage) -> str:
        """Returns the greedy CTC decoding of the network's output for one `crop`."""
        (logits,) = self._session.run(None, {self._input_name: resize_crop(crop)[None].astype(np.float32)})[0]
        return decode_ctc(logits, ALPHABET)


def decode_ctc(scores: np.ndarray, alphabet: Sequence[str]) -> str:
    """Returns the best class of each column of `scores` as text, without repeats and without the blank class 0."""
    return "".join(alphabet[index] for index, _ in groupby(scores.argmax(axis=0)) if index)


def normalize_plate_text(text: str) -> str:
    """Returns the capitals and digits of `text`, with O as 0, since many plates print them alike."""
    return re.sub("[^A-Z0-9]", "", text.upper()).replace("O", "0")


def resize_crop(crop: BgrImage) -> np.ndarray:
    """Returns `crop` as the network's input: 8-bit grey, at a fixed size whatever the plate's aspect ratio."""
    size = (INPUT_WIDTH_PX, INPUT_HEIGHT_PX)
    interpolation = cv2.INTER_AREA if crop.shape[1] > INPUT_WIDTH_PX else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(to_grey(crop), size, interpolation=interpolation))
