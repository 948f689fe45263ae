"""Tests of `camtuner filter`, which drops the frames in which the scene has not changed."""

import csv
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from camtuner.companions.filter import sinks, sources
from camtuner.companions.filter.run import FilterJob
from camtuner.core import checkpoints
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.core.imaging.response import ResponseModel
from camtuner.tools.audit.detection import AuditDetector
from estimators.analytics.base import Detections
from estimators.companions.filter.gate import ChangeGate, create_thumbnail
from estimators.companions.filter.runtime import FrameFilter, SiameseModel
from tests.daemons import run_json
from tests.support import run_camtuner, start_camtuner, wait_until
from tests.videos import write_video
from virtual_camera.imaging.weather import Weather


@pytest.fixture(scope="module")
def frames(street_image):
    """Returns 40 frames that darken steadily. The settings change at frame 11, and frames 20 to 29 show a person."""
    rng = np.random.default_rng(0)
    image_with_person = street_image.copy()
    cv2.ellipse(image_with_person, (420, 190), (22, 55), 0, 0, 360, (40, 40, 170), -1)
    cv2.circle(image_with_person, (420, 122), 14, (140, 170, 220), -1)
    rendered_frames = []
    for frame_index in range(40):
        scene = image_with_person if 20 <= frame_index < 30 else street_image
        frame = Weather(exposure_stops=-frame_index / 20, noise_levels=2).apply(scene, rng)
        if frame_index > 10:
            frame = ResponseModel().render(frame, ImageAdjustment(65, 70, 30, 60))
        rendered_frames.append(frame)
    return rendered_frames


@pytest.fixture(scope="module")
def video_path(frames, tmp_path_factory):
    """Returns the path of a video of `frames`, at 10 frames a second."""
    return write_video(tmp_path_factory.mktemp("filter") / "yard.mp4", frames)


def test_filter_keeps_scene_changes_and_ignores_lighting(video_path, tmp_path):
    """Only the first frame, the person's arrival and the person's departure are kept, as JPEGs and CSV rows.

    An existing output and an input that is not footage are rejected.
    """
    csv_path = tmp_path / "kept.csv"
    command = ("filter", video_path, "--output", tmp_path / "kept", "--csv", csv_path, "--json")
    assert json.loads(run_camtuner(*command).stdout) == {"frames": 40, "count": 3, "kept": [0, 20, 30]}
    file_names = sorted(path.name for path in tmp_path.glob("**/*.*"))
    assert file_names == ["00000000.jpg", "00000020.jpg", "00000030.jpg", "kept.csv"]
    rows = list(csv.reader(csv_path.read_text().splitlines()))
    assert [row[:2] for row in rows] == [["frame", "time_s"], ["0", "0.000"], ["20", "2.000"], ["30", "3.000"]]
    assert "exists already" in run_camtuner(*command).stderr
    assert "kept.csv" in run_camtuner("filter", csv_path).stderr


def test_filter_job_resumes_without_duplicate_rows(video_path, tmp_path, monkeypatch):
    csv_path = tmp_path / "kept.csv"

    def run_filter_job(max_frame_count, checkpointed_frame_count):
        """Resumes the job, processes up to `max_frame_count` more frames, and returns the job.

        A checkpoint is saved only after frames whose index is below `checkpointed_frame_count`.
        """
        model = SiameseModel()
        frame_filter = FrameFilter(model.embed_image, model.threshold)
        job = FilterJob(frame_filter, Checkpoint(csv_path, "same", is_incremental=True))
        with sinks.open_csv_sink(csv_path, len(job.kept_indices)) as sink:
            remaining_frames = sources.iter_recorded_frames(Footage(video_path), job.frame_count, lambda *_: None)
            for frame in itertools.islice(remaining_frames, max_frame_count):
                save_interval_s = -99 if frame.frame_index < checkpointed_frame_count else 99
                monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_S", save_interval_s)
                job.process_frames([frame], [sink])
        return job

    run_filter_job(max_frame_count=25, checkpointed_frame_count=15)
    restored_job = run_filter_job(max_frame_count=0, checkpointed_frame_count=0)
    assert restored_job.frame_count == 15
    finished_job = run_filter_job(max_frame_count=99, checkpointed_frame_count=0)
    assert list(finished_job.kept_indices) == [0, 20, 30]
    first_column = [line.split(",")[0] for line in csv_path.read_text().split()]
    assert first_column == ["frame", "0", "20", "30"]


def test_filter_job_limits_kept_indices_for_live_source(street_image):
    """The job counts all kept frames, but stores only the last `max_index_count` indices."""
    job = FilterJob(FrameFilter(lambda _: np.zeros((1, 1)), 0.5), None, max_index_count=5)
    images = (street_image, 255 - street_image)  # Alternating images pass the gate.
    live_frames = (SimpleNamespace(frame_index=index, image=images[index % 2]) for index in range(100))
    job.process_frames(live_frames, [])
    assert job.kept_count == 100
    assert list(job.kept_indices) == [95, 96, 97, 98, 99]


def test_gate_skips_noise_and_passes_small_subject(street_image):
    rng = np.random.default_rng(0)
    model = SiameseModel()
    embed_spy = Mock(wraps=model.embed_image)
    frame_filter = FrameFilter(embed_spy, model.threshold)
    for _ in range(10):
        frame_filter.should_keep(Weather(noise_levels=3).apply(street_image, rng))
    assert embed_spy.call_count == 1

    image_with_subject = street_image.copy()
    image_with_subject[100:130, 300:312] ^= 128
    frame_filter.should_keep(image_with_subject)
    assert embed_spy.call_count == 2


def test_gate_accumulates_slow_change(street_image):
    """Steps that are each within the tolerance pass once their sum exceeds it. A lower threshold passes more."""

    def count_passed_frames(threshold):
        """Returns how many of 60 frames, each one level brighter than the last, pass the gate."""
        gate = ChangeGate(threshold)
        return sum(gate.should_pass(create_thumbnail(street_image // 2 + level)) for level in range(60))

    assert 2 < count_passed_frames(0.4) < 20
    assert count_passed_frames(0.01) == 60


def test_lookahead_and_resume_preserve_result(street_image, tmp_path, monkeypatch):
    """A run that stops while the gate is ahead of the checkpoint resumes to the result of a sequential run."""
    timed_frames = [sources.TimedFrame(index, index, street_image // 2 + index) for index in range(60)]

    def create_job(checkpoint):
        """Returns a job that keeps every frame that passes the gate."""
        return FilterJob(FrameFilter(lambda _: np.zeros((1, 1)), 0.4), checkpoint)

    def save_and_interrupt(get_state):
        """Saves the checkpoint after every frame, and raises `KeyboardInterrupt` after the third."""
        checkpoint.save(get_state())
        if get_state()["frames"] == 3:
            raise KeyboardInterrupt

    sequential_job = create_job(None)
    sequential_job.process_frames(timed_frames, [])
    checkpoint = Checkpoint(tmp_path / "kept.csv", "same", is_incremental=True)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save_if_due", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            create_job(checkpoint).process_frames(timed_frames, [], lookahead_count=12)
    resumed_job = create_job(checkpoint)
    resume_index = resumed_job.frame_count
    resumed_job.process_frames(timed_frames[resume_index:], [], lookahead_count=12)
    assert resume_index == 3
    assert resumed_job.kept_indices == sequential_job.kept_indices


def test_lookahead_processes_frames_before_read_error(street_image):
    def iter_damaged_frames():
        """Yields one frame, and then fails as an unreadable image does."""
        yield sources.TimedFrame(0, 0, street_image)
        raise InvalidInputError("Unreadable.")

    job = FilterJob(FrameFilter(lambda _: np.zeros((1, 1)), 0.4), None)
    with pytest.raises(InvalidInputError):
        job.process_frames(iter_damaged_frames(), [], lookahead_count=12)
    assert list(job.kept_indices) == [0]


def test_camera_filter_publishes_kept_frames(write_config, broker, foggy_camera, monkeypatch):
    """`camtuner filter` on a live camera publishes its first frame to NATS, and prints a summary when terminated."""
    capture_spy = Mock(wraps=foggy_camera.capture)
    monkeypatch.setattr(foggy_camera, "capture", capture_spy)
    subscribed_event = threading.Event()
    with ThreadPoolExecutor() as executor:
        messages_future = executor.submit(broker.receive, "kept", 1, subscribed_event.set)
        wait_until(subscribed_event.is_set)
        with start_camtuner("filter", *write_config(), "--nats", broker.url, "--subject", "kept", "--json") as process:
            # The third capture starts only after the first two frames have been counted.
            wait_until(lambda: capture_spy.call_count > 2)
            process.terminate()
            output, _ = process.communicate(timeout=60)
    (message,) = messages_future.result()
    assert message["frame_number"] == 0
    assert decode_jpeg(message["frame"]).shape == (272, 640, 3)
    summary = json.loads(output[output.index("{") :])
    assert summary["frames"] > 1


def test_camera_filter_ends_at_duration(write_config):
    result = run_camtuner("filter", *write_config(), "--duration", 0.1)
    assert result.returncode == 0
    assert result.stdout.startswith("Kept ")


def test_audit_detector_skips_redundant_frames(frames):
    """The detector runs only when the scene changes, and the other frames reuse its previous boxes."""
    call_indices = itertools.count()

    def find_numbered_box(_image):
        """Returns one box whose left edge is the number of earlier calls."""
        return Detections.from_corners([[next(call_indices), 0, 9, 9]], [1], ["person"])

    analytic = SimpleNamespace(find=find_numbered_box)
    detector = AuditDetector("counting", analytic, ("person",), 0.5, skip_redundant=True)
    boxes_by_frame = detector.detect_block(frames[18:23])
    assert [boxes[0, 0] for boxes in boxes_by_frame] == [0, 0, 1, 1, 1]


def test_filter_train_fine_tunes_shipped_model(video_path, tmp_path):
    pytest.importorskip("timm", reason="needs the train extra")
    model_path = tmp_path / "trained.onnx"
    metrics = run_json("filter", "train", video_path, "-o", model_path, "--steps", 3)
    assert metrics["before"]["threshold"] == SiameseModel().threshold
    assert metrics["after"]["light_ignored"] + metrics["after"]["change_noticed"] > 150

    frame = next(Footage(video_path).iter_frames())
    trained_embedding = SiameseModel(model_path).embed_image(frame)
    shipped_embedding = SiameseModel().embed_image(frame)
    mean_cosine_similarity = (trained_embedding * shipped_embedding).sum(0).mean()
    assert 0.7 < mean_cosine_similarity < 0.99999
