"""Reads frames of the operator from a webcam or a video, and tracks the operator's face and head pose in them."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage, shrink_image
from estimators.analytics.boxes import compute_iou_matrix
from estimators.companions.head_pose.faces import FaceDetector
from estimators.companions.head_pose.runtime import Pose, PoseEstimator, crop_head

MAX_FRAME_PIXELS = 640 * 480
SAME_PERSON_MIN_IOU = 0.1
TRACK_TIMEOUT_S = 2.0
"""Once the tracked face has been out of view for this long, any other face may take over."""


class HeadReading(NamedTuple):
    """The tracking result for one frame. `face_box` and `pose` are None if the operator's face was not found."""

    frame: BgrImage
    face_box: np.ndarray | None
    pose: Pose | None


class HeadTracker:
    """Follows one operator's face across frames, and estimates its pose."""

    def __init__(self) -> None:
        self._face_detector = FaceDetector()
        self._pose_estimator = PoseEstimator()
        self._tracked_box = np.zeros((0, 4))
        """The last box of the tracked face, as a single row. It has no rows until a face has been seen."""
        self._last_seen_s = 0.0

    def track_head(self, frame: BgrImage) -> HeadReading:
        """Returns a `HeadReading`: the downscaled `frame`, and the operator's face box and head pose, or None for both.

        It locks on to the largest face and follows only that one, so that a person who leans in cannot steer. The lock
        ends when that face has been out of view for `TRACK_TIMEOUT_S`.
        """
        image = shrink_image(frame, MAX_FRAME_PIXELS)
        face_boxes = self._face_detector.detect_faces(image)
        if len(self._tracked_box) and time.monotonic() - self._last_seen_s < TRACK_TIMEOUT_S:
            face_boxes = face_boxes[compute_iou_matrix(face_boxes, self._tracked_box)[:, 0] > SAME_PERSON_MIN_IOU]
        if not len(face_boxes):
            return HeadReading(image, None, None)
        largest_box = face_boxes[face_boxes[:, 2:].prod(1).argmax()]
        self._tracked_box = largest_box[None]
        self._last_seen_s = time.monotonic()
        return HeadReading(image, largest_box, self._pose_estimator.estimate_pose(crop_head(image, largest_box)))


def open_webcam(device_index: int) -> cv2.VideoCapture:
    """Returns an open `VideoCapture` of /dev/video`device_index`. Raises `CamtunerError` if it is unavailable."""
    webcam = cv2.VideoCapture(device_index, cv2.CAP_V4L2)
    if not webcam.isOpened():
        raise CamtunerError(
            f"Cannot read the webcam /dev/video{device_index}. Check that it is plugged in and free, and that you are "
            "in the group `video`; or give --webcam or --video."
        )
    webcam.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # queued frames would steer the camera by an outdated pose
    return webcam


def iter_webcam_frames(webcam: cv2.VideoCapture) -> Iterator[BgrImage]:
    """Yields the frames of `webcam`. Raises `CamtunerError` when a read fails."""
    while True:
        has_frame, frame = webcam.read()
        if not has_frame:
            raise CamtunerError("The webcam has stopped sending frames. Plug it in again, and start again.")
        yield np.asarray(frame, np.uint8)


def iter_frames_in_real_time(footage: Footage) -> Iterator[BgrImage]:
    """Yields the frames of `footage` at their recorded rate, skipping any that is a frame period or more overdue."""
    start_time_s = time.monotonic()
    for lazy_frame in footage.iter_lazy_frames():
        time_until_due_s = start_time_s + lazy_frame.at_s - time.monotonic()
        if time_until_due_s > -1 / footage.frames_per_s:
            time.sleep(max(time_until_due_s, 0))
            yield lazy_frame.read()
