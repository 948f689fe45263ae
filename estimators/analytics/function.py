"""Runs a detector that the user wrote as a Python function."""

import importlib
import runpy
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import SupportsInt

import numpy as np

from camtuner.core.errors import InvalidInputError, summarize_error
from camtuner.core.imaging.images import BgrImage
from estimators.analytics.base import Detections

RETURN_FORMAT_HINT = (
    "Return a row for each box: left, top, right, bottom in pixels, a confidence from 0 to 1, and a name."
)


class FunctionDetector:
    """An analytic that calls the user's Python function and validates its return value."""

    names = None

    def __init__(self, reference: str) -> None:
        """Imports the detector function that `reference` names, as FILE.py:FUNCTION or MODULE:FUNCTION.

        A file's directory is prepended to `sys.path`. Raises `InvalidInputError` if the import fails or the function is
        missing.
        """
        self._reference = reference
        source, _, function_name = reference.rpartition(":")
        try:
            with redirect_stdout(sys.stderr):  # Output from the user's code must not corrupt the JSON on stdout.
                if source.endswith(".py"):
                    # As with `python FILE.py`, the file can import modules from its own directory.
                    sys.path.insert(0, str(Path(source).parent))
                    namespace = runpy.run_path(source)
                else:
                    namespace = vars(importlib.import_module(source))
        except (Exception, SystemExit) as error:  # The user's code may raise any exception.
            raise InvalidInputError(
                f"Cannot load {source} ({summarize_error(error)}). Correct the code, or the value of --detector."
            ) from error
        if not callable(namespace.get(function_name)):
            raise InvalidInputError(f"{source} has no function '{function_name}'. Give --detector FILE.py:FUNCTION.")
        self._function = namespace[function_name]

    def find(self, image: BgrImage) -> Detections:
        """Returns the detections of the user's function in a copy of `image`, redirecting its output to stderr.

        Raises `InvalidInputError` if the function fails, or returns an invalid box or confidence.
        """
        try:
            with redirect_stdout(sys.stderr):
                result = self._function(image.copy())
                if isinstance(result, Iterator):
                    result = list(result)
        except (Exception, SystemExit) as error:
            raise InvalidInputError(
                f"{self._reference} failed ({summarize_error(error)}). Fix the function, and repeat the command."
            ) from error
        try:
            rows = [
                ((left, top, right, bottom), confidence, _format_class_name(name))
                for left, top, right, bottom, confidence, name in result
            ]
            detections = Detections.from_corners(*(zip(*rows, strict=True) if rows else ([], [], [])))
        except (TypeError, ValueError) as error:
            raise InvalidInputError(
                f"{self._reference} returned something other than boxes. {RETURN_FORMAT_HINT}"
            ) from error
        has_valid_box = np.isfinite(detections.boxes).all(1) & (detections.boxes[:, 2:] >= 0).all(1)
        has_valid_confidence = (detections.confidences >= 0) & (detections.confidences <= 1)
        invalid_indices = np.flatnonzero(~(has_valid_box & has_valid_confidence))
        if len(invalid_indices):
            corners, confidence, _ = rows[invalid_indices[0]]
            row_text = ", ".join(f"{float(number):g}" for number in (*corners, confidence))
            raise InvalidInputError(f"{self._reference} returned the box {row_text}. {RETURN_FORMAT_HINT}")
        return detections


def _format_class_name(name: str | SupportsInt) -> str:
    """Returns a class name or class index as text. An index that comes from an array of boxes is a float."""
    return name if isinstance(name, str) else str(int(name))
