"""Measures the AP50 gain of `camtuner enhance` on a labelled video, in simulated lighting and after compression.

Usage: python -m benchmarks.enhance VIDEO DETECTOR. The MOT labels must be in the same directory as VIDEO.
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from estimators.analytics.base import Analytic
from estimators.analytics.scoring import score_detections
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.discovery import load_label_set
from estimators.labels.ground_truth import GroundTruth
from virtual_camera.footage.encoding import open_video_writer
from virtual_camera.imaging.weather import WEATHERS

FRAME_COUNT = 100
FRAME_STRIDE = 8
OUTPUT_FRAME_RATE = 2


def write_degraded_video(footage: Footage, lighting: str, output_path: Path, rng: np.random.Generator) -> None:
    """Writes a sample of the frames of `footage` to `output_path`, with simulated `lighting` and JPEG compression."""
    with open_video_writer(output_path, OUTPUT_FRAME_RATE) as write_frame:
        frames = itertools.islice(footage.iter_frames(), 0, FRAME_COUNT * FRAME_STRIDE, FRAME_STRIDE)
        for index, frame in enumerate(frames):
            degraded_frame = decode_jpeg(encode_jpeg(WEATHERS[lighting].apply(frame, rng)))
            write_frame(degraded_frame, index / OUTPUT_FRAME_RATE)


def measure_ap50(detector: Analytic, video_path: Path, ground_truths: Sequence[GroundTruth]) -> float:
    """Returns the AP50 of `detector` for people, over all frames of the video at `video_path`."""
    detections = [detector.find(frame).select_by_name(["person"]) for frame in Footage(video_path).iter_frames()]
    return score_detections(detections, ground_truths).ap50


def main() -> None:
    """Prints a detector's AP50 on a labelled video before and after `camtuner enhance`, in clear, fog and night
    lighting.
    """
    video_path = Path(sys.argv[1])
    detector = AnalyticSpec(sys.argv[2]).load()
    footage = Footage(video_path)
    label_set = load_label_set(video_path, None, "person")
    assert label_set
    frame_labels = [labels for _, labels in sorted(label_set.labels_by_image.items())]
    ground_truths = [
        labels.to_ground_truth(["person"], video_path, footage.width, footage.height)
        for labels in frame_labels[: FRAME_COUNT * FRAME_STRIDE : FRAME_STRIDE]
    ]
    rng = np.random.default_rng(0)
    for lighting in ("clear", "fog", "night"):
        with tempfile.TemporaryDirectory() as temporary_directory:
            input_path = Path(temporary_directory, "before.mp4")
            enhanced_path = Path(temporary_directory, "after.mp4")
            write_degraded_video(footage, lighting, input_path, rng)
            command = [sys.executable, "-m", "camtuner", "enhance", str(input_path), str(enhanced_path)]
            subprocess.run(command, check=True, capture_output=True)
            input_ap50 = measure_ap50(detector, input_path, ground_truths)
            enhanced_ap50 = measure_ap50(detector, enhanced_path, ground_truths)
            print(f"{lighting}: AP50 {input_ap50:.1f} as it was, {enhanced_ap50:.1f} enhanced")


if __name__ == "__main__":
    main()
