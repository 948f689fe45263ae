"""Replays recorded head poses to `camtuner steer`, and measures its latency for each turn and its time per frame.

Usage: python -m benchmarks.steering POINTING04. It uses only the people who are held out of the shipped models.
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from camtuner.cli.common import print_table
from camtuner.companions.steer.head_tracker import HeadTracker
from tests.heads import HELD_OUT_PEOPLE, TURNS, load_head_images, run_steering


def measure_steering_latency(data_directory: Path) -> None:
    """Prints how many head turns the virtual camera follows, its final position, and the latency of its response."""
    rows = []
    all_latencies_s = []
    for person_id in HELD_OUT_PEOPLE:
        for series in (1, 2):
            with tempfile.TemporaryDirectory() as directory:
                images = load_head_images(data_directory, person_id, series)
                turn_latencies_s, final_position, expected_position = run_steering(images, Path(directory))
            followed_latencies_s = [latency_s for latency_s in turn_latencies_s if latency_s is not None]
            all_latencies_s += followed_latencies_s
            followed_cell = f"{len(followed_latencies_s)} of {len(turn_latencies_s)}"
            position_cells = ["{:.0f}, {:.0f}".format(*position) for position in (final_position, expected_position)]
            rows.append((person_id, series, followed_cell, *position_cells))
    print_table(("Person", "Series", "Turns followed", "Final position", "Expected position"), rows)
    print(
        f"From a turn to the camera's answer: median {np.median(all_latencies_s):.2f} s, "
        f"longest {max(all_latencies_s):.2f} s."
    )


def measure_tracking_time(data_directory: Path) -> None:
    """Prints the median and the maximum time that the head tracker takes for a frame of 640 x 480 pixels."""
    tracker = HeadTracker()
    durations_ms = []
    repeat_count = 100 // len(TURNS)
    for image in load_head_images(data_directory, HELD_OUT_PEOPLE[0], 1) * repeat_count:
        frame = cv2.resize(image, (640, 480))
        start_time_s = time.perf_counter()
        tracker.track_head(frame)
        durations_ms.append(1000 * (time.perf_counter() - start_time_s))
    print(f"A 640x480 frame: median {np.median(durations_ms):.1f} ms, longest {max(durations_ms):.1f} ms.")


def main() -> None:
    """Prints the latency of `camtuner steer` for recorded head turns, and the head tracker's time per frame."""
    data_directory = Path(sys.argv[1])
    measure_steering_latency(data_directory)
    measure_tracking_time(data_directory)


if __name__ == "__main__":
    main()
