"""Tests of `camtuner scan`, which classifies the frames of recorded videos and reports events."""

import csv
import json

import cv2
import numpy as np
import pytest

from estimators.companions.scan.image_dataset import ImageDataset
from tests.daemons import run_json
from tests.overlays import create_timestamps_ms, draw_timestamp
from tests.support import run_camtuner
from tests.videos import write_video
from virtual_camera.imaging.weather import WEATHERS


def read_report_rows(report_path):
    """Returns the rows of a CSV report, including its header, and asserts that the file ends with CRLF."""
    assert report_path.read_bytes().endswith(b"\r\n")
    return list(csv.reader(report_path.read_text().splitlines()))


def render_in_weather(image, weather_name, seed=0):
    """Returns `image` resized to 240 x 180 under the named weather. `seed` seeds the weather's noise."""
    return WEATHERS[weather_name].apply(cv2.resize(image, (240, 180)), np.random.default_rng(seed))


def parse_video_states(result):
    """Returns the state of each video, such as `scanned`, from a completed `camtuner scan --json` process."""
    return [row["state"] for row in json.loads(result.stdout)]


def test_scan_reports_timestamps_and_resumes_after_corrupt_video(street_image, tmp_path):
    """The CSV reports hold class probabilities and overlay timestamps. A corrupt video does not stop the others from
    being scanned, and a rerun skips the finished videos.

    A video with a duplicate name and a gap between frames are also reported.
    """
    timestamps_ms = create_timestamps_ms(98_900, 45)
    scene = cv2.resize(street_image, (240, 360))
    blank_frame_index = 30
    frames = []
    for frame_index, timestamp_ms in enumerate(timestamps_ms):
        overlay_text = "" if frame_index == blank_frame_index else timestamp_ms
        frames.append(draw_timestamp(np.roll(scene, frame_index, 1), overlay_text))
    video_directory = tmp_path / "videos"
    video_directory.mkdir()
    valid_video_path = write_video(video_directory / "=drive 1.mp4", frames, rate=15)
    truncated_video_path = video_directory / "cut.MP4"
    truncated_video_path.write_bytes(valid_video_path.read_bytes()[:5000])

    font_path = tmp_path / "font"
    assert "do not read" in run_camtuner("scan", "digits", valid_video_path, "--first", 98_600, "-o", font_path).stderr
    assert run_camtuner("scan", "digits", valid_video_path, "--first", "98 900", "-o", font_path).returncode == 0

    path_options = ("--inputpath", video_directory, "--outputpath", tmp_path)
    report_options = ("--digits", font_path, "--smoothprobs", "--binarizeprobs", "--writeinferencereports", "True")
    command = ("scan", *path_options, "--processormode", "weather", *report_options, "--json")
    first_result = run_camtuner(*command, "--numprocesses", 2)
    assert first_result.returncode == 1
    assert parse_video_states(first_result) == ["scanned", "failed"]
    assert "cut.MP4" in first_result.stderr

    frame_header, *frame_rows = read_report_rows(tmp_path / "weather" / "inference_reports" / "=drive 1.csv")
    assert frame_header[:5] == ["file_name", "frame_number", "frame_timestamp", "qa_flag", "not_work_zone_probability"]
    assert len(frame_header) == 16
    assert frame_header[-1] == "work_zone_probability_smoothed_binarized"
    expected_rows = [
        ["'=drive 1", str(index + 1), str(timestamps_ms[index]), "0"] for index in range(blank_frame_index)
    ]
    assert [row[:4] for row in frame_rows[:blank_frame_index]] == expected_rows
    interpolated_timestamp_ms, qa_flag = frame_rows[blank_frame_index][2:4]
    assert qa_flag == "1"
    assert abs(int(interpolated_timestamp_ms) - timestamps_ms[blank_frame_index]) <= 1
    for row in frame_rows:
        class_probabilities = map(float, row[4:7])
        assert sum(class_probabilities) == pytest.approx(1, abs=1e-3)

    event_report_directory = tmp_path / "weather" / "event_reports"
    event_header, *event_rows = read_report_rows(event_report_directory / "=drive 1.csv")
    assert event_header[1:4] == ["sequence_number", "classification", "start_frame_number"]
    first_event = event_rows[0]
    last_event = event_rows[-1]
    assert first_event[1] == "0"  # sequence_number
    assert first_event[5] == "98900"  # start_timestamp
    assert last_event[4] == "45"  # end_frame_number
    assert last_event[6] == str(timestamps_ms[-1])  # end_timestamp

    truncated_video_path.write_bytes(valid_video_path.read_bytes())
    assert parse_video_states(run_camtuner(*command)) == ["done before", "scanned"]
    (event_report_directory / "cut.csv").unlink()
    assert parse_video_states(run_camtuner(*command)) == ["done before", "scanned"]

    # This video has the same stem as one that was scanned in weather mode, and a 2 s gap between two frames.
    other_video_path = write_video(tmp_path / "cut.mkv", frames[:6], [0, 0.1, 0.2, 2.2, 2.3, 2.4])
    name_conflict_result = run_camtuner("scan", other_video_path, "-o", tmp_path, "--processormode", "weather")
    assert "another video named 'cut'" in name_conflict_result.stderr
    assert "2.0 s have no frames" in run_camtuner("scan", other_video_path, "-o", tmp_path).stderr


def test_shipped_model_finds_no_work_zone_in_plain_street(street_image, tmp_path):
    """`scan sample` then exports the frames about which the model is least certain, at least 15 frames apart."""
    video_path = write_video(tmp_path / "street.mkv", [render_in_weather(street_image, "clear")] * 110, rate=15)
    assert run_json("scan", video_path, "-o", tmp_path)[0]["events"] == 0
    assert not (tmp_path / "workzone" / "event_reports").exists()

    sample_directory = tmp_path / "samples"
    sample_counts = run_json("scan", "sample", video_path, "--count", 3, "-o", sample_directory)
    assert sum(sample_counts.values()) == 3
    sample_paths = sample_directory.glob("0.*-*/*/*.jpg")
    frame_numbers = sorted(int(path.stem.removeprefix("street-")) for path in sample_paths)
    assert len(frame_numbers) == 3
    assert min(np.diff(frame_numbers)) >= 15


def test_everyframe_option_classifies_frame_that_default_scan_interpolates(street_image, tmp_path):
    frames = [render_in_weather(street_image, "clear")] * 9
    frames[2] = np.full_like(frames[0], (0, 110, 255))
    video_path = write_video(tmp_path / "street.mkv", frames, rate=15, codec="ffv1")
    command = ("scan", video_path, "-o", tmp_path, "--writeinferencereports", "true")
    for options, expected_distinct_count in (((), 1), (("--everyframe",), 2)):
        assert run_json(*command, *options)[0]["state"] == "scanned"
        _, *rows = read_report_rows(tmp_path / "workzone" / "inference_reports" / "street.csv")
        assert len(rows) == 9
        assert len({tuple(row[2:]) for row in rows}) == expected_distinct_count


def test_model_trained_on_custom_classes_finds_event(street_image, tmp_path):
    """`scan train` learns two classes from image directories, and a scan with that model reports the work zone's exact
    frames.
    """
    pytest.importorskip("timm", reason="needs the train extra")
    dataset_directory = tmp_path / "classes"
    for class_name, weather_name in {"Work Zone": "fog", "open road": "night"}.items():
        class_directory = dataset_directory / class_name
        class_directory.mkdir(parents=True)
        for image_index in range(12):
            video_name = "abcd"[image_index % 4]
            image = render_in_weather(street_image, weather_name, seed=image_index)
            cv2.imwrite(str(class_directory / f"{video_name}_{image_index}.JPG"), image)
    model_path = tmp_path / "m.onnx"
    training_summary = run_json("scan", "train", dataset_directory, "-o", model_path, "--steps", 10)
    assert training_summary["f0.5"] == 1
    assert training_summary["classes"][1] == {"class": "work_zone", "trained_on": 9, "held_out": 3}

    open_road_frame = render_in_weather(street_image, "night")
    work_zone_frame = render_in_weather(street_image, "fog")
    frames = [open_road_frame] * 9 + [work_zone_frame] * 103 + [open_road_frame] * 5
    video_path = write_video(tmp_path / "drive.mp4", frames)
    run_camtuner("scan", video_path, "--model", model_path, "-o", tmp_path)
    assert read_report_rows(tmp_path / "workzone" / "event_reports" / "drive.csv") == [
        ["file_name", "sequence_number", "start_frame_number", "end_frame_number", "start_timestamp", "end_timestamp"],
        ["drive", "1", "10", "112", "", ""],
    ]


def test_f_score_weights_precision_and_merges_work_zone_classes():
    dataset = ImageDataset(["background", "warning_sign", "work_zone"], None, np.array([0, 0, 1, 2]), None)
    assert dataset.compute_f_score(np.array([0, 0, 2, 1])) == 1
    assert dataset.compute_f_score(np.array([0, 0, 0, 2])) == pytest.approx(1.25 * 0.5 / (0.25 + 0.5))
    assert dataset.compute_f_score(np.array([2, 2, 2, 2])) == pytest.approx(1.25 * 0.5 / (0.125 + 1))
