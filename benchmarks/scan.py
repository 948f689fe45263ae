"""Measures the accuracy with which `camtuner scan` reads timestamps, its throughput, and its recall.

Usage: python -m benchmarks.scan CLIPS [timestamps] [speed] [recall MODELS]. CLIPS is a directory of videos at 15 frames
per second. For `recall`, its parent has an intervals.csv, and MODELS is the output directory of build_scene_model.py.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import onnx
import torch
from torch import nn

from camtuner.cli.common import print_table
from camtuner.core.imaging.footage import Footage
from estimators.companions.networks.exporting import load_weights
from estimators.companions.scan.events import WORK_ZONE_CLASSES, find_class_runs, find_work_zones
from estimators.companions.scan.network import Architecture, SceneNetwork
from estimators.companions.scan.runtime import INPUT_SIZE, SHIPPED_MODEL_PATH, SceneClassifier
from estimators.companions.scan.scanning import Framing, ScanTask
from estimators.companions.scan.timestamps import TimestampFlag
from estimators.companions.scan.validation import compute_accuracy
from tests.overlays import create_timestamps_ms, draw_timestamp

CRF_VALUES = (23, 33, 43)
"""The constant rate factors for x264: its default, a low quality, and a quality that blurs the digits."""
BLANK_FRAME_INDICES = range(40, 44)
"""The frames of each clip on which no timestamp is drawn."""
SAMPLE_FIRST_TIMESTAMP_MS = 1_234_567
"""The first timestamp of the clip from which the font is learnt."""


def run_camtuner(*arguments: object) -> None:
    """Runs the camtuner command with `arguments` in a subprocess, and raises an exception if it fails."""
    subprocess.run([sys.executable, "-m", "camtuner", *map(str, arguments)], check=True, capture_output=True)


def write_timestamped_video(clip_path: Path, output_path: Path, first_timestamp_ms: int, crf: int) -> np.ndarray:
    """Draws a timestamp on each frame of a clip, except `BLANK_FRAME_INDICES`, and encodes it at the quality `crf`.

    Returns the true timestamp of every frame, in milliseconds.
    """
    frames = [cv2.resize(frame, (480, 360)) for frame in Footage(clip_path).iter_frames()]
    timestamps_ms = np.asarray(create_timestamps_ms(first_timestamp_ms, len(frames)))
    with av.open(str(output_path), "w") as container:
        stream = container.add_stream("libx264", 15, options={"crf": str(crf), "preset": "veryfast"})
        stream.width = 480
        stream.height = 360
        for index, frame in enumerate(frames):
            text = "" if index in BLANK_FRAME_INDICES else timestamps_ms[index]
            video_frame = av.VideoFrame.from_ndarray(draw_timestamp(frame, text), "bgr24")
            container.mux(stream.encode(video_frame))
        container.mux(stream.encode())
    return timestamps_ms


def sample_first_timestamp_ms(rng: np.random.Generator) -> int:
    """Returns a random starting timestamp. Half are just below a power of ten, so the counter soon gains a digit."""
    power_of_ten: int = 10 ** int(rng.integers(4, 9))
    offset_ms = int(rng.integers(1000, 10_000)) * int(rng.choice([1, -77]))
    return power_of_ten - offset_ms


def measure_timestamp_accuracy(clip_paths: list[Path], crf: int, directory: Path) -> list[object]:
    """Returns a table row with the accuracy of the timestamps that `scan` reads from clips encoded at `crf`.

    The font is learnt from the first clip, at the best quality, and tested on the others. Files go into `directory`.
    """
    rng = np.random.default_rng(crf)
    sample_clip_path, *test_clip_paths = clip_paths
    sample_path = directory / "sample.mp4"
    font_path = directory / "font"
    write_timestamped_video(sample_clip_path, sample_path, SAMPLE_FIRST_TIMESTAMP_MS, CRF_VALUES[0])
    run_camtuner("scan", "digits", sample_path, "--first", SAMPLE_FIRST_TIMESTAMP_MS, "--output", font_path)

    video_paths = [directory / clip_path.name for clip_path in test_clip_paths]
    true_timestamps_by_clip = [
        write_timestamped_video(clip_path, video_path, sample_first_timestamp_ms(rng), crf)
        for clip_path, video_path in zip(test_clip_paths, video_paths, strict=True)
    ]
    run_camtuner("scan", *video_paths, "--digits", font_path, "--writeinferencereports", "true", "--output", directory)

    rows: list[dict[str, str]] = []
    for clip_path in test_clip_paths:
        report_path = directory / "workzone" / "inference_reports" / f"{clip_path.stem}.csv"
        rows.extend(csv.DictReader(report_path.read_text().splitlines()))
    reported_timestamps_ms = np.array([int(row["frame_timestamp"]) for row in rows])
    flags = np.array([int(row["qa_flag"]) for row in rows])
    errors_ms = abs(reported_timestamps_ms - np.concatenate(true_timestamps_by_clip))
    is_visible = np.concatenate(
        [~np.isin(range(len(timestamps_ms)), BLANK_FRAME_INDICES) for timestamps_ms in true_timestamps_by_clip]
    )
    exact_fraction = (errors_ms == 0)[is_visible].mean()
    misread_count = (errors_ms[flags == TimestampFlag.READ] > 0).sum()
    is_filled = flags == TimestampFlag.FILLED
    filled_summary = f"{is_filled.sum()}, within {errors_ms[is_filled].max(initial=0)} ms"
    unknown_count = (flags == TimestampFlag.UNKNOWN).sum()
    return [crf, len(rows), f"{exact_fraction:.2%}", misread_count, filled_summary, unknown_count]


@torch.inference_mode()
def run_pytorch_baseline(clip_paths: list[Path]) -> int:
    """Classifies the clips one frame at a time in PyTorch, with the shipped weights. Returns the frame count."""
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(SHIPPED_MODEL_PATH).metadata_props}
    if "architecture" in metadata:
        network = SceneNetwork(metadata["classes"], Architecture(**metadata["architecture"])).eval()
        load_weights(SHIPPED_MODEL_PATH, network)
    else:  # A file without that key has the default architecture, and names its output layer `last`.
        network = SceneNetwork(metadata["classes"]).eval()
        load_weights(SHIPPED_MODEL_PATH, nn.ModuleDict({"features": network.features, "last": network.head.output}))
    frames = (cv2.resize(frame, INPUT_SIZE) for path in clip_paths for frame in Footage(path).iter_frames())
    return sum(1 for frame in frames if network(torch.from_numpy(frame[None])).sum())


def measure_throughput(clip_paths: list[Path]) -> None:
    """Prints the frames per second of the PyTorch baseline and of `camtuner scan`."""
    start_time_s = time.perf_counter()
    frame_count = run_pytorch_baseline(clip_paths)
    baseline_duration_s = time.perf_counter() - start_time_s
    with tempfile.TemporaryDirectory() as output_directory:
        start_time_s = time.perf_counter()
        run_camtuner("scan", *clip_paths, "--output", output_directory)
        scan_duration_s = time.perf_counter() - start_time_s
    baseline_rate = frame_count / baseline_duration_s
    scan_rate = frame_count / scan_duration_s
    print(f"{frame_count} frames. Frames per second, PyTorch: {baseline_rate:.0f}; `scan`: {scan_rate:.0f}.")


def measure_recall(clip_directory: Path, model_directory: Path, *, should_subsample: bool) -> list[object]:
    """Returns a table row with the accuracy on the clips' labelled frames, and the number of events.

    Each clip is scanned with the model of the fold that held it out.
    """
    intervals = list(csv.DictReader((clip_directory.parent / "intervals.csv").read_text().splitlines()))
    is_work_zone: list[bool] = []
    is_predicted: list[bool] = []
    event_count = 0
    for model_name, drive_names in json.loads((model_directory / "folds.json").read_text()).items():
        classifier = SceneClassifier(model_directory / model_name)
        for drive_name in drive_names:
            task = ScanTask(clip_directory / f"{drive_name}.mp4", Framing(), 4, should_subsample=should_subsample)
            probabilities = task.run(classifier)["chances"]
            event_count += len(find_work_zones(find_class_runs(probabilities, classifier.classes)))
            for interval in intervals:
                if Path(interval["video"]).stem == drive_name:
                    labels = probabilities[int(interval["first_frame"]) : int(interval["last_frame"]) + 1].argmax(1)
                    is_predicted += [classifier.classes[label] in WORK_ZONE_CLASSES for label in labels]
                    is_work_zone += [interval["label"] in WORK_ZONE_CLASSES] * len(labels)
    scores = [f"{score:.3f}" for score in compute_accuracy(np.array(is_work_zone), np.array(is_predicted))]
    return ["Default" if should_subsample else "--everyframe", len(is_work_zone), *scores, event_count]


def main() -> None:
    """Prints the timestamp accuracy and the throughput of `camtuner scan`, or what the command line names."""
    clip_paths = sorted(Path(sys.argv[1]).glob("*.mp4"))
    benchmark_names = sys.argv[2:] or ["timestamps", "speed"]
    if "timestamps" in benchmark_names:
        rows = []
        for crf in CRF_VALUES:
            with tempfile.TemporaryDirectory() as directory:
                rows.append(measure_timestamp_accuracy(clip_paths, crf, Path(directory)))
        print_table(("CRF", "Frames", "Exactly right, of those shown", "Read but wrong", "Filled", "Unknown"), rows)
    if "speed" in benchmark_names:
        measure_throughput(clip_paths)
    if "recall" in benchmark_names:
        model_directory = Path(benchmark_names[benchmark_names.index("recall") + 1])
        rows = [measure_recall(Path(sys.argv[1]), model_directory, should_subsample=flag) for flag in (False, True)]
        print_table(("Mode", "Labelled frames", "F0.5", "Precision", "Recall", "Events"), rows)


if __name__ == "__main__":
    main()
