"""Compares the estimated speed of people, and its prior, with the speed from labelled tracks.

Usage: python -m benchmarks.subject_speed DATA_DIRECTORY
The directory contains pets09-s2l1, adl-rundle-6 and tud-stadtmitte. The footage and the labels are real. The clock, the
snapshot latency, the playback speed and the night noise are simulated. Each run starts from the prior, polls once per
second, and lasts 15 s or until the footage ends.
"""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import typer

from camtuner.cameras.frames.bursts import read_snapshot_burst
from camtuner.cli.common import print_table
from camtuner.core.clock import SimulatedClock
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.scene.subjects.burst_analysis import BurstAnalyzer
from camtuner.scene.subjects.estimate import PRIOR_ESTIMATES, SubjectEstimate
from camtuner.scene.subjects.frames import TimedFrame, has_local_change, reduce_image
from camtuner.scene.subjects.model import SubjectModel
from camtuner.scene.subjects.schedule import BurstSchedule

RUN_DURATION_S = 15.0
POLL_INTERVAL_S = 1.0
LABEL_SPAN_S = 1.0
"""A labelled speed is the displacement of a box's centre over this time, which averages out the labels' jitter."""
NIGHT_GAIN = 0.5
NIGHT_NOISE_LEVEL = 10.0

LabelledTrack = dict[int, np.ndarray]
"""One person's box (left, top, width and height in pixels), by frame index."""


@dataclass(frozen=True)
class Recording:
    """The JPEG frames of one video, and the labelled track of each person in it."""

    name: str
    frame_rate: float
    jpegs: list[bytes]
    tracks: list[LabelledTrack]

    def compute_median_speed(self, start_s: float, end_s: float) -> float:
        """Returns the median of the people's median labelled speeds from `start_s` to `end_s`, in heights/s."""
        span_frames = round(LABEL_SPAN_S * self.frame_rate)
        frame_indices = range(round(start_s * self.frame_rate), round(end_s * self.frame_rate) - span_frames)
        subject_speeds = []
        for track in self.tracks:
            speeds = [
                _measure_distance_heights(track[index], track[index + span_frames]) * self.frame_rate / span_frames
                for index in frame_indices
                if index in track and index + span_frames in track
            ]
            if speeds:
                subject_speeds.append(np.median(speeds))
        return float(np.median(subject_speeds))


@dataclass(frozen=True)
class ReplayCondition:
    """The simulated snapshot latency, playback speed and lighting with which a recording is replayed."""

    name: str
    latency_range_s: tuple[float, float] = (0.03, 0.05)
    playback_speed: float = 1.0
    is_night: bool = False


CONDITIONS = (
    ReplayCondition("as filmed"),
    ReplayCondition("latency 200-400 ms", latency_range_s=(0.2, 0.4)),
    ReplayCondition("night noise", is_night=True),
    ReplayCondition("half speed", playback_speed=0.5),
    ReplayCondition("triple speed", playback_speed=3.0),
)


@dataclass
class ReplayCamera:
    """A simulated camera that replays a recording at its frame rate, serving each frame until the next is due."""

    recording: Recording
    condition: ReplayCondition
    clock: SimulatedClock
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    cpu_s: float = 0.0
    """The total CPU time of `get_snapshot`, which is subtracted from the measured cost of a burst."""

    def get_snapshot(self) -> BgrImage:
        """Advances the clock by a random latency, and returns the frame at a random instant within that latency."""
        start_cpu_time_s = time.process_time()
        latency_s = self.rng.uniform(*self.condition.latency_range_s)
        captured_at_s = self.clock.now_s + latency_s * self.rng.random()
        self.clock.sleep(latency_s)
        index = int(captured_at_s * self.condition.playback_speed * self.recording.frame_rate)
        index = min(index, len(self.recording.jpegs) - 1)
        image = decode_jpeg(self.recording.jpegs[index])
        if self.condition.is_night:
            noise = np.random.default_rng(index).standard_normal((*image.shape[:2], 1), np.float32)
            image = np.clip(np.float32(NIGHT_GAIN) * image + NIGHT_NOISE_LEVEL * noise, 0, 255).astype(np.uint8)
        self.cpu_s += time.process_time() - start_cpu_time_s
        return image


@dataclass(frozen=True)
class RunResult:
    """The final speed estimate of one run, the true speed, and the CPU time of each burst of snapshots."""

    estimate: SubjectEstimate
    labelled_speed: float
    burst_cpu_s: list[float]


def _measure_distance_heights(first_box: np.ndarray, second_box: np.ndarray) -> float:
    """Returns the distance between the centres of two boxes, in units of their mean height."""
    displacement_px = second_box[:2] + second_box[2:] / 2 - first_box[:2] - first_box[2:] / 2
    return float(2 * np.hypot(*displacement_px) / (first_box[3] + second_box[3]))


def read_mot_recording(directory: Path, frame_rate: float) -> Recording:
    """Returns a `Recording` with the frames of full/vtest.avi in `directory` as JPEGs, and the evaluated tracks of the
    MOT file full/gt.txt.
    """
    capture = cv2.VideoCapture(str(directory / "full" / "vtest.avi"))
    jpegs = []
    while (image := capture.read()[1]) is not None:
        jpegs.append(encode_jpeg(np.asarray(image, np.uint8), 90))
    tracks = defaultdict[int, LabelledTrack](dict)
    for row in np.loadtxt(directory / "full" / "gt.txt", delimiter=","):
        frame_index = int(row[0]) - 1
        track_id = int(row[1])
        is_evaluated = bool(row[6])
        if is_evaluated:
            tracks[track_id][frame_index] = row[2:6]
    return Recording(directory.name, frame_rate, jpegs, list(tracks.values()))


def read_coco_recording(directory: Path, frame_rate: float) -> Recording:
    """Returns a `Recording` with the images and the tracks that the COCO file annotations.json in `directory` lists."""
    labels = json.loads((directory / "annotations.json").read_text())
    index_by_image_id = {image["id"]: index for index, image in enumerate(labels["images"])}
    tracks = defaultdict[int, LabelledTrack](dict)
    for annotation in labels["annotations"]:
        frame_index = index_by_image_id[annotation["image_id"]]
        tracks[annotation["track_id"]][frame_index] = np.array(annotation["bbox"])
    jpegs = [(directory / image["file_name"]).read_bytes() for image in labels["images"]]
    return Recording(directory.name, frame_rate, jpegs, list(tracks.values()))


def run_speed_estimation(camera: ReplayCamera, end_s: float) -> RunResult:
    """Polls `camera` until `end_s`, and estimates the speed of people from bursts of snapshots, as the daemon does.

    Returns a `RunResult` with the final estimate, the labelled speed and each burst's CPU time.
    """
    clock = camera.clock
    start_s = clock.now_s
    model = SubjectModel()
    analyzer = BurstAnalyzer()
    schedule = BurstSchedule()
    burst_cpu_s = []
    previous_levels = reduce_image(camera.get_snapshot())
    poll_at_s = max(start_s + POLL_INTERVAL_S, clock.now_s)
    while poll_at_s < end_s - 1:
        clock.now_s = poll_at_s
        levels = reduce_image(camera.get_snapshot())
        if schedule.is_due(clock.now_s) and has_local_change(previous_levels, levels, None):
            start_cpu_time_s = time.process_time() - camera.cpu_s
            burst = read_snapshot_burst(camera.get_snapshot, clock, schedule.intervals_s, lambda: clock.now_s > end_s)
            frames = [TimedFrame(reduce_image(frame.image), frame.time_s, frame.time_error_s) for frame in burst]
            tracks = analyzer.find_tracks(frames)
            has_new_subject = "person" in model.add_tracks(tracks, clock.now_s)
            has_track = any(track.subject == "person" for track in tracks)
            estimates = [model.get_estimates(clock.now_s)["person"]]
            schedule.add_burst(clock.now_s, estimates, has_track=has_track, has_new_subject=has_new_subject)
            burst_cpu_s.append(time.process_time() - camera.cpu_s - start_cpu_time_s)
        previous_levels = levels
        poll_at_s = max(poll_at_s + POLL_INTERVAL_S, clock.now_s)
    playback_speed = camera.condition.playback_speed
    labelled_speed = camera.recording.compute_median_speed(start_s * playback_speed, end_s * playback_speed)
    return RunResult(model.get_estimates(clock.now_s)["person"], labelled_speed * playback_speed, burst_cpu_s)


def iter_run_results(recording: Recording, condition: ReplayCondition) -> Iterator[RunResult]:
    """Yields the result of one run for each consecutive segment of `RUN_DURATION_S` seconds of `recording`."""
    duration_s = len(recording.jpegs) / recording.frame_rate / condition.playback_speed
    run_count = max(int(duration_s // RUN_DURATION_S), 1)
    for index in range(run_count):
        start_s = index * RUN_DURATION_S
        camera = ReplayCamera(recording, condition, SimulatedClock(start_s), np.random.default_rng(index))
        yield run_speed_estimation(camera, min(start_s + RUN_DURATION_S, duration_s))


def summarize_runs(results: list[RunResult]) -> tuple[object, ...]:
    """Returns the table cells for `results`: the run count, the accuracy of the speed estimates, and the CPU time."""
    labelled_speeds = np.array([result.labelled_speed for result in results])
    ratios = np.array([result.estimate.median_speed for result in results]) / labelled_speeds
    prior_ratios = PRIOR_ESTIMATES["person"].median_speed / labelled_speeds
    errors_stops = np.array([result.estimate.speed_error_stops for result in results])
    burst_cpu_s = [cpu_s for result in results for cpu_s in result.burst_cpu_s] or [math.nan]
    return (
        len(results),
        f"{np.median(labelled_speeds):.2f}",
        f"{np.median(ratios):.2f}",
        f"{np.median(np.abs(ratios - 1)):.0%}",
        f"{np.median(np.abs(prior_ratios - 1)):.0%}",
        f"{np.median([result.estimate.track_count for result in results]):.0f}",
        f"{np.median(errors_stops):.2f}",
        f"{np.mean(np.abs(np.log2(ratios)) <= errors_stops):.0%}",
        f"{1000 * np.mean(burst_cpu_s):.0f}",
    )


def main(data_directory: Path) -> None:
    """Prints the accuracy and CPU cost of the speed estimates for people, for each recording and replay condition."""
    cv2.setNumThreads(1)
    recordings = [
        read_mot_recording(data_directory / "pets09-s2l1", 7.0),
        read_coco_recording(data_directory / "adl-rundle-6", 5.0),
        read_coco_recording(data_directory / "tud-stadtmitte", 6.25),
    ]
    rows = []
    all_results = []
    for recording in recordings:
        for condition in CONDITIONS:
            results = list(iter_run_results(recording, condition))
            rows.append((recording.name, condition.name, *summarize_runs(results)))
            all_results += results
    rows.append(("all", "all", *summarize_runs(all_results)))
    speed_columns = ("Labelled", "Ratio", "Error", "Prior's error")
    print_table(("Footage", "Condition", "Runs", *speed_columns, "Subjects", "Stops", "Within", "CPU ms"), rows)


if __name__ == "__main__":
    typer.run(main)
