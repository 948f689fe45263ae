"""Scores the shipped plate locator on real photographs, and counts its false tracks in footage of pedestrians."""

import argparse
import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from camtuner.cli.common import print_table, show_progress_bar
from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.footage import Footage, read_image
from camtuner.core.imaging.images import BgrImage, to_grey
from camtuner.scene.subjects.frames import TimedFrame, reduce_image
from camtuner.scene.subjects.plate_tracks import MIN_PATH_CONFIDENCE, PlateFinder
from estimators.quality.plate_locator import PlateDetection, locate_plates
from estimators.training.plate_locator.evaluation import CONDITIONS, read_openalpr_box, score_locator

BURST_FRAME_COUNT = 7
FRAME_INTERVAL_S = 0.1
"""The interval that is assumed between consecutive frames of the footage."""


def locate_by_edges(image: BgrImage) -> list[PlateDetection]:
    """The classical baseline: returns the plate-shaped region that has the strongest vertical edges of dark strokes."""
    levels = to_grey(image)
    strokes = cv2.morphologyEx(levels, cv2.MORPH_BLACKHAT, np.ones((5, 13), np.uint8))
    edges = cv2.blur(np.abs(cv2.Sobel(strokes, cv2.CV_32F, 1, 0)), (21, 5))
    _, mask = cv2.threshold(cv2.convertScaleAbs(edges, alpha=255 / max(edges.max(), 1)), 0, 1, cv2.THRESH_OTSU)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    edge_sums = np.bincount(labels.ravel(), edges.ravel())
    detections = [
        PlateDetection((left, top, width, height), edge_sums[label] / edge_sums.sum())
        for label, (left, top, width, height, _) in enumerate(statistics.tolist())
        if label and width >= 24 and 2 <= width / height <= 9
    ]
    return sorted(detections, key=lambda detection: -detection.confidence)[:1]


def locate_confident_plates(image: BgrImage) -> list[PlateDetection]:
    """Returns the plates in `image` that have the confidence which a track requires."""
    return [detection for detection in locate_plates(image) if detection.confidence >= MIN_PATH_CONFIDENCE]


def print_photograph_scores(directory: Path) -> None:
    """Prints the scores on the photographs in `directory`, unchanged and in each of `CONDITIONS`."""
    photographs = [(to_grey(read_image(path)), read_openalpr_box(path)) for path in Footage(directory).files]
    rows = []
    with show_progress_bar("Photographs", is_resumable=False) as report_progress:
        for name, condition in {"Unchanged": None, **CONDITIONS}.items():
            rng = np.random.default_rng(0)
            frames = [
                condition.degrade_photograph(levels, box, rng) if condition else (levels, box[None])
                for levels, box in photographs
            ]
            score = score_locator(locate_plates, frames)
            baseline_score = score_locator(locate_by_edges, frames)
            confident_score = score_locator(locate_confident_plates, frames)
            recalls = [f"{score.recall:.0%}", f"{baseline_score.recall:.0%}"]
            width_errors = [f"{score.width_bias:+.0%}", f"{score.width_error:.0%}"]
            confident_cells = [f"{confident_score.recall:.0%}", f"{confident_score.false_boxes_per_frame:.2f}"]
            rows.append([name, *recalls, *width_errors, f"{score.false_boxes_per_frame:.2f}", *confident_cells])
            report_progress(len(rows), len(CONDITIONS) + 1)
    header = (f"{len(photographs)} photographs", "Recall", "Baseline", "Width bias", "Width error", "Other boxes")
    print_table((*header, f"Recall at {MIN_PATH_CONFIDENCE}", "Other boxes"), rows)


def count_false_plates(path: Path) -> list[str]:
    """Returns a table row with the number of bursts in the footage at `path`, and of its tracks and measurements."""
    frames = Footage(path).iter_frames()
    burst_count = 0
    track_count = 0
    measurement_count = 0
    while len(images := list(islice(frames, BURST_FRAME_COUNT))) == BURST_FRAME_COUNT:
        finder = PlateFinder()
        for index, image in enumerate(images):
            finder.add_frame(image, TimedFrame(reduce_image(image), index * FRAME_INTERVAL_S))
        tracks, measurements = finder.find_plates()
        burst_count += 1
        track_count += len(tracks)
        measurement_count += len(measurements)
    return ["/".join(path.parts[-2:]), str(burst_count), str(track_count), str(measurement_count)]


def main() -> None:
    """Prints one table for the photographs, and one for the footage."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photographs", type=Path, help="a directory of OpenALPR's end-to-end benchmark")
    parser.add_argument("--footage", type=Path, nargs="+", help="videos or image directories without moving plates")
    arguments = parser.parse_args()
    if not arguments.photographs and not arguments.footage:
        parser.error("give --photographs, --footage or both")
    try:
        if arguments.photographs:
            print_photograph_scores(arguments.photographs)
        if arguments.footage:
            print_table(
                ("Footage", "Bursts", "Tracks", "Measurements"), list(map(count_false_plates, arguments.footage))
            )
    except (CamtunerError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
