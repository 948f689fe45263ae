"""The MTCNN face detector (Zhang et al. 2016), with the weights and thresholds of facenet-pytorch."""

import torch
from facenet_pytorch import MTCNN

from camtuner.core.imaging.images import BgrImage
from estimators.analytics.base import Detections


class MtcnnDetector:
    """An analytic that detects faces with MTCNN."""

    names = ("face",)

    def __init__(self) -> None:
        """Loads the MTCNN face detection network, on the GPU if there is one."""
        self._network = MTCNN(device="cuda" if torch.cuda.is_available() else "cpu")
        self._network.to(memory_format=torch.channels_last)  # Pooling on a CPU is twice as fast in this format.

    def find(self, image: BgrImage) -> Detections:
        """Returns the detections of faces in `image`, which are empty if it is no larger than the minimum face size."""
        if min(image.shape[:2]) <= self._network.min_face_size:
            return Detections.from_corners([], [], [])
        corners, confidences = self._network.detect(image[..., ::-1].copy())
        if corners is None or confidences is None:
            return Detections.from_corners([], [], [])
        return Detections.from_corners(corners, confidences, ["face"] * len(corners))
