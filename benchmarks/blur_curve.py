"""Compares the shipped blur curve with real motion blur, made by averaging consecutive frames of a 240 fps clip.

    python -m benchmarks.blur_curve FRAME_DIRECTORY

The subjects are model-labelled: they are the people that a detector finds in the sharp middle frame, with a confidence
of at least `MIN_CONFIDENCE`. Blur lengths are in subject heights.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import DISPLAY_GAMMA, BgrImage, shrink_image, to_grey
from estimators.analytics.base import Analytic
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.ground_truth import GroundTruth
from estimators.quality.signal_models import load_blur_curves
from estimators.training.signal.detection_labels import measure_precisions
from virtual_camera.imaging.motion import blur_subjects
from virtual_camera.imaging.weather import TO_LINEAR

DETECTORS_PATH = Path(__file__).parents[1] / "scripts" / "detectors.py"
DETECTOR_NAMES = ("nanodet", "picodet", "fastestdet")
PIXEL_COUNT = 640 * 360
HALF_WINDOWS = (2, 5, 10, 16, 24, 36)
"""The numbers of frames that are averaged on each side of the middle frame."""
FRAME_STRIDE = 8
MIN_CONFIDENCE = 0.4
BIN_EDGES_HEIGHTS = (0, 0.04, 0.08, 0.16, 0.32, np.inf)


class BlurSample(NamedTuple):
    """One detector's precision for one subject, under real and simulated motion blur of the same length."""

    blur_heights: float
    horizontal_fraction: float
    """The horizontal component of the blur, as a fraction of its length."""
    real_precision: float
    simulated_precision: float
    """The precision under the simulated blur of the training labels, applied horizontally and then vertically."""


def compute_optical_flows(frames: Sequence[BgrImage]) -> list[np.ndarray]:
    """Returns the dense optical flow between each pair of consecutive `frames`."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    return [estimator.calc(*pair, None) for pair in pairwise(map(to_grey, frames))]  # type: ignore[call-overload]


def average_frames(frames: Sequence[BgrImage]) -> BgrImage:
    """Returns the mean of `frames` in linear light, which is equivalent to one longer exposure."""
    radiance = sum(TO_LINEAR[frame] for frame in frames) / len(frames)
    return np.asarray(np.rint(255 * radiance ** (1 / DISPLAY_GAMMA)), np.uint8)


def iter_blur_samples(frames: Sequence[BgrImage], detectors: Sequence[Analytic]) -> Iterator[BlurSample]:
    """Yields a sample for each combination of sampled middle frame, detector, averaging window and detected person."""
    flows = compute_optical_flows(frames)
    for index in range(min(HALF_WINDOWS), len(frames) - min(HALF_WINDOWS), FRAME_STRIDE):
        half_windows = [half_window for half_window in HALF_WINDOWS if half_window <= index < len(frames) - half_window]
        blurred_frames = [average_frames(frames[index - size : index + size + 1]) for size in half_windows]
        for detector in detectors:
            detections = detector.find(frames[index]).select_by_name(["person"])
            is_subject = detections.confidences >= MIN_CONFIDENCE
            ground_truth = GroundTruth(detections.boxes, ~is_subject)
            boxes = detections.boxes[is_subject]
            if not len(boxes):
                continue
            velocities = np.array([measure_velocity(flows[index], box) for box in boxes])
            for half_window, blurred_frame in zip(half_windows, blurred_frames, strict=True):
                blurs = velocities * (2 * half_window + 1)
                blurs_heights = np.linalg.norm(blurs, axis=1)
                simulated_frame = frames[index]
                for box, blur in zip(boxes, blurs, strict=True):
                    simulated_frame = apply_motion_blur(simulated_frame, box, blur)
                real_precisions, simulated_precisions = (
                    measure_precisions(detector.find(frame).select_by_name(["person"]), ground_truth)[is_subject]
                    for frame in (blurred_frame, simulated_frame)
                )
                horizontal_fractions = blurs[:, 0] / blurs_heights
                yield from map(BlurSample, blurs_heights, horizontal_fractions, real_precisions, simulated_precisions)


def measure_velocity(flow: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Returns the median horizontal and vertical speed of the optical `flow` in `box`, in box heights per frame."""
    left, top, width, height = np.ceil(box.clip(0)).astype(int)
    box_flow = flow[top : top + height, left : left + width]
    return np.asarray(np.median(np.abs(box_flow), axis=(0, 1)) / box[3])


def apply_motion_blur(image: BgrImage, box: np.ndarray, blur_heights: np.ndarray) -> BgrImage:
    """Returns `image` with simulated motion blur in `box`. `blur_heights` is its horizontal and vertical length."""
    left, top, width, height = box
    blurred_image = blur_subjects(image, box[None], blur_heights[0])
    transposed_image = np.ascontiguousarray(blurred_image.swapaxes(0, 1))
    transposed_box = np.array([[top, left, height, width]])
    blurred_image = blur_subjects(transposed_image, transposed_box, blur_heights[1] * height / width)
    return np.ascontiguousarray(blurred_image.swapaxes(0, 1))


def fit_half_detection_blur(blurs_heights: np.ndarray, precisions: np.ndarray) -> float:
    """Returns the blur length that halves the detections, by a least-squares fit with the shipped curve's steepness."""
    curve = load_blur_curves()["person"]
    candidates = np.geomspace(0.05, 1, 200)
    retained_fractions = curve._replace(half_heights=candidates[:, None]).compute_retained_fractions(blurs_heights)
    squared_errors = np.square(retained_fractions - precisions).sum(axis=1)
    return float(candidates[squared_errors.argmin()])


def main() -> None:
    """Prints the detection precision under real and simulated motion blur beside the shipped blur curve's prediction,
    by blur length, and the blur lengths that halve the detections.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="a directory of consecutive PNG frames")
    frame_paths = sorted(parser.parse_args().frames.glob("*.png"))
    frames = [shrink_image(read_image(path), PIXEL_COUNT) for path in frame_paths]
    detectors = [AnalyticSpec(f"{DETECTORS_PATH}:{name}").load() for name in DETECTOR_NAMES]
    samples = np.array(list(iter_blur_samples(frames, detectors)))
    blurs_heights, horizontal_fractions, real_precisions, simulated_precisions = samples.T
    print(f"The horizontal part of the motion is {np.median(horizontal_fractions):.0%} in the median.")
    predicted_fractions = load_blur_curves()["person"].compute_retained_fractions(blurs_heights)
    print("| Blur in heights | Samples | Real blur | Simulated blur | The curve |\n|---|---|---|---|---|")
    for minimum, maximum in pairwise(BIN_EDGES_HEIGHTS):
        is_in_bin = (minimum <= blurs_heights) & (blurs_heights < maximum)
        if is_in_bin.any():
            columns = (real_precisions, simulated_precisions, predicted_fractions)
            means = " | ".join(f"{column[is_in_bin].mean():.0%}" for column in columns)
            print(f"| {minimum} to {maximum} | {is_in_bin.sum()} | {means} |")
    real_half_heights = fit_half_detection_blur(blurs_heights, real_precisions)
    simulated_half_heights = fit_half_detection_blur(blurs_heights, simulated_precisions)
    print(
        f"Half is lost at {real_half_heights:.3f} heights of real blur, "
        f"and {simulated_half_heights:.3f} of simulated blur."
    )


if __name__ == "__main__":
    main()
