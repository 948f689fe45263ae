"""Runs the small networks that predict detections, recognitions, shutter time and video size from `signal_features`."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from estimators.onnx_sessions import open_session
from estimators.quality.signal_features import (
    Features,
    create_detection_inputs,
    create_recognition_inputs,
    create_shutter_inputs,
)

MODEL_DIRECTORY = Path(__file__).with_name("signal_model")
BLUR_CURVES_PATH = MODEL_DIRECTORY / "blur.json"
SHUTTER_FRACTIONS = np.linspace(0, 1, 5)
"""The shutter model's classes: the change in the actual shutter time as a fraction of that in the limit, in stops."""


class BlurCurve(NamedTuple):
    """The fraction of detections that remains as motion blur grows. Fields are scalars, or arrays over subjects."""

    half_heights: ArrayLike
    """The blur length, in subject heights, at which half of the detections remain."""
    steepness: ArrayLike
    """The exponent of the curve. With a larger value, detections fall more abruptly around `half_heights`."""

    def compute_retained_fractions(self, blurs_heights: ArrayLike) -> np.ndarray:
        """Returns the fraction of detections that remains at each blur length, given in subject heights."""
        return np.asarray(1 / (1 + np.power(np.divide(blurs_heights, self.half_heights), self.steepness)))


class DetectionCurve(NamedTuple):
    """The predicted fraction of each subject's detections that remains, given a frame's quality and motion blur."""

    stationary_fractions: np.ndarray
    """For each subject, the fraction of its detections in a clear image that remains without motion blur."""
    blur: BlurCurve

    @classmethod
    def from_outputs(cls, outputs: np.ndarray) -> "DetectionCurve":
        """Creates the detection curve from the model's raw `outputs`, whose last axis has three columns.

        A sigmoid of the first column gives the stationary fraction, and exponentials of the others the blur curve.
        """
        logits, log_half_heights, log_steepness = np.moveaxis(outputs, -1, 0)
        return cls(1 / (1 + np.exp(-logits)), BlurCurve(np.exp(log_half_heights), np.exp(log_steepness)))

    def compute_retained_fractions(self, blurs_heights: ArrayLike) -> np.ndarray:
        """Returns the fraction of detections that remains at each blur length, relative to a clear, sharp image.

        `blurs_heights` is in subject heights, and its last axis indexes the subjects.
        """
        return np.asarray(self.stationary_fractions * self.blur.compute_retained_fractions(blurs_heights))


def predict_detections(
    features: Features, heights_px: np.ndarray, long_side_px: int, *, is_car: bool
) -> DetectionCurve:
    """Runs the detection model on a frame's quality `features`, and returns a curve for each subject height.

    The `DetectionCurve` gives the fraction of a subject's detections that remains at any length of motion blur.
    """
    inputs = create_detection_inputs(features, heights_px, long_side_px, is_car=is_car)
    return DetectionCurve.from_outputs(run_model("detection", inputs))


def predict_recognitions(
    subject: str, features: Features, heights_px: np.ndarray, level_stops: np.ndarray, lost_stops: np.ndarray
) -> DetectionCurve:
    """Returns the absolute probability, at any blur, that a "plate" is read exactly or that a "face" is matched.

    The three arrays broadcast to the shape of the curve's fields. `level_stops` is the base-2 logarithm of the
    subject's unclipped linear level in the frames of `features`, where 0 is the clipping point. Where `lost_stops` is
    not 0, the result is a forecast for a shutter time that is shorter by so many stops, with whatever gain remains.
    """
    inputs = create_recognition_inputs(features, heights_px, level_stops, lost_stops)
    outputs = run_model(subject, inputs.reshape(-1, inputs.shape[-1]))
    return DetectionCurve.from_outputs(outputs.reshape(*inputs.shape[:-1], outputs.shape[-1]))


def predict_shutter_fractions(
    long_features: Features, short_features: Features, long_limit_s: float, short_limit_s: float
) -> np.ndarray:
    """Predicts how far the actual shutter time followed a change of its limit from `long_limit_s` to `short_limit_s`.

    Returns the probability of each of `SHUTTER_FRACTIONS`. The features were measured at the respective limits.
    """
    inputs = create_shutter_inputs(long_features, short_features, long_limit_s, short_limit_s)
    (logits,) = run_model("shutter", inputs[None])
    class_weights = np.exp(logits - logits.max())
    return np.asarray(class_weights / class_weights.sum())


def predict_bits_per_pixel(entropy_features: Features) -> float:
    """Returns the predicted size of constant-quality H.264 video, in bits for each pixel of each frame."""
    return float(np.exp(run_model("video-size", entropy_features[None])[0, 0]))


def run_model(name: str, rows: Features) -> np.ndarray:
    """Runs the signal model `name`, such as "detection" or "plate", and returns its output for each row."""
    return np.asarray(_load_session(name).run(None, {"features": rows.astype(np.float32)})[0], float)


@cache
def load_blur_curves() -> dict[str, BlurCurve]:
    """Returns the typical blur curve of each subject category, for use when no frames are available."""
    return {subject: BlurCurve(**fields) for subject, fields in json.loads(BLUR_CURVES_PATH.read_bytes()).items()}


@cache
def _load_session(name: str) -> onnxruntime.InferenceSession:
    """Returns the cached ONNX Runtime session of the signal model `name`."""
    return open_session(MODEL_DIRECTORY / f"{name}.onnx", release_memory=True)
