"""Simulates motion blur, which spreads a moving subject along its path while the shutter is open."""

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, to_grey

MAX_SAMPLE_COUNT = 12
MIN_BLUR_PX = 1.0


def blur_subjects(image: BgrImage, boxes: np.ndarray, blur_heights: float) -> BgrImage:
    """Returns a copy of a labelled `image` in which each of `boxes` (left, top, width, height) is blurred horizontally.

    The length of the blur is `blur_heights` times the height of the box.
    """
    blurred_image = image.copy()
    # The tallest box is assumed to be the nearest, and is drawn last.
    for left, top, width, height in sorted(boxes.tolist(), key=lambda box: box[3]):
        length_px = blur_heights * height
        if length_px > MIN_BLUR_PX:
            radius_px = int(length_px / 2 + 1)
            kernel = (length_px / 2 + 0.5 - np.abs(np.arange(-radius_px, radius_px + 1))).clip(0, 1)[None]
            rows = slice(max(int(top), 0), int(top + height))
            columns = slice(max(int(left) - radius_px, 0), int(left + width) + radius_px)
            if image[rows, columns].size:
                blurred_image[rows, columns] = cv2.filter2D(image[rows, columns], -1, kernel / kernel.sum())
    return blurred_image


def blur_frame(frame: BgrImage, previous_frame: BgrImage, blur_intervals: float) -> BgrImage:
    """Returns a video's `frame` blurred along its optical flow to `previous_frame`.

    `blur_intervals` is the time for which the shutter is open, as a multiple of the interval between the two frames.
    """
    if frame.shape != previous_frame.shape or min(frame.shape[:2]) < 64:  # Optical flow requires several patches.
        return frame
    flow_estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    frame_flow = flow_estimator.calc(to_grey(frame), to_grey(previous_frame), None)  # type: ignore[call-overload]
    flow = blur_intervals * np.asarray(frame_flow)
    max_length_px = float(np.abs(flow).max())
    if max_length_px <= MIN_BLUR_PX:
        return frame
    pixel_positions = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in frame.shape[1::-1])))
    level_sums = np.zeros(frame.shape, np.float32)
    path_offsets = np.linspace(-0.5, 0.5, min(int(max_length_px) + 2, MAX_SAMPLE_COUNT))
    for offset in path_offsets.tolist():
        source_positions = pixel_positions + offset * flow
        level_sums += cv2.remap(frame, source_positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.convertScaleAbs(level_sums, alpha=1 / len(path_offsets)), np.uint8)
