"""Estimates a head's pan and tilt in degrees. Positive angles are to the operator's right, and up."""

from pathlib import Path

import numpy as np

from camtuner.core.imaging.images import BgrImage, to_grey
from estimators.companions.head_pose.faces import MODEL_DIRECTORY, crop_square, expand_to_square
from estimators.companions.networks.files import ModelKind, OnnxModel

MODEL_KIND = ModelKind("head pose", 2, "steer")
SIDE_PX = 128
CROP_SCALE = 1.35
"""The side of the network's input crop, as a multiple of the longer side of the face box."""
DEGREES_PER_CLASS = 15
HARD_TURN_CLASS = 2
"""The magnitude of the turn class of a hard turn, which is the largest."""

Pose = tuple[float, float]
"""Pan and tilt, in degrees."""


def classify_turn(angles_degrees: np.ndarray) -> np.ndarray:
    """Rounds each angle to the nearest signed turn class: 0 (centre), 1 (slight, 15 degrees) or 2 (hard, 30 and up)."""
    return np.asarray(np.rint(angles_degrees / DEGREES_PER_CLASS).clip(-HARD_TURN_CLASS, HARD_TURN_CLASS), int)


def crop_head(image: BgrImage, face_box: np.ndarray, margin_scale: float = 1.0) -> np.ndarray:
    """Returns the grey square crop around `face_box` that the pose network takes, widened by `margin_scale`."""
    square = expand_to_square(face_box, CROP_SCALE * margin_scale)
    return to_grey(crop_square(image, square, round(SIDE_PX * margin_scale)))


class PoseEstimator:
    """Runs the ONNX head pose network."""

    def __init__(self, path: Path = MODEL_DIRECTORY / "pose.onnx") -> None:
        """Loads the ONNX head pose model at `path`, which defaults to the shipped one."""
        self._model = OnnxModel(path, MODEL_KIND)

    def estimate_pose(self, crop: np.ndarray) -> Pose:
        """Returns the pan and tilt of the head in `crop`, averaged over the crop and its mirror image."""
        batch = np.stack([crop, crop[:, ::-1]])[:, None] / np.float32(255)
        (pan, tilt), (mirrored_pan, mirrored_tilt) = self._model.run(batch)[0]
        return float(pan - mirrored_pan) / 2, float(tilt + mirrored_tilt) / 2
