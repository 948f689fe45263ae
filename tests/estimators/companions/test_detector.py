"""Tests of the companion detector: anchor targets, background sampling, training and adaptation."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch", reason="needs the train extra")

from camtuner.core import checkpoints  # noqa: E402
from camtuner.core.checkpoints import Checkpoint  # noqa: E402
from estimators.analytics.base import Detections  # noqa: E402
from estimators.companions.detector.backgrounds import (  # noqa: E402
    MAX_BACKGROUND_COUNT,
    MAX_PERIODIC_FRAME_COUNT,
    sample_backgrounds,
)
from estimators.companions.detector.batches import OBJECT, assign_anchor_targets  # noqa: E402
from estimators.companions.detector.network import MULTI_SCALE_KERNEL_SIZES, PeleeNetSsd  # noqa: E402
from estimators.companions.detector.validation import build_negative_examples  # noqa: E402
from estimators.companions.networks.fitting import TrainingLoop, Validation, fit_network  # noqa: E402
from estimators.labels.ground_truth import GroundTruth  # noqa: E402
from tests.support import run_camtuner  # noqa: E402
from tests.videos import write_video  # noqa: E402

TEACHER_SOURCE_CODE = """
import cv2

def find(image):
    red_mask = cv2.inRange(image, (0, 0, 170), (90, 90, 255))
    blobs = cv2.connectedComponentsWithStats(red_mask)[2][1:]
    return [(x, y, x + w, y + h, 0.9, "person") for x, y, w, h, area in blobs if area > 150]
"""
ANCHOR_SIZES = [[12, 30], [16, 40], [20, 50], [26, 60], [34, 80], [44, 110]]
ANCHORS = PeleeNetSsd(ANCHOR_SIZES, MULTI_SCALE_KERNEL_SIZES).generate_anchors(128, 128)


def draw_subjects(background, *positions):
    """Returns a copy of `background` with a red ellipse of 18x44 pixels at each (left, top) of `positions`."""
    image = background.copy()
    for left, top in positions:
        cv2.ellipse(image, (left + 9, top + 22), (9, 22), 0, 0, 360, (30, 30, 220), -1)
    return image


def create_motion_sequence(background):
    """Returns 15 frames of the empty `background`, followed by 6 frames in which a subject moves across it."""
    return [background] * 15 + [draw_subjects(background, (8 * step, 90)) for step in range(6)]


@given(st.integers(0, 90), st.integers(0, 50), st.integers(4, 38), st.integers(8, 78))
def test_anchor_offsets_reconstruct_every_box(left, top, width, height):
    ground_truth = GroundTruth(np.array([[left, top, width, height]], float), np.array([False]))
    anchor_classes, all_offsets = assign_anchor_targets(ground_truth, ANCHORS)
    is_assigned = anchor_classes == OBJECT
    anchors = ANCHORS[is_assigned]
    offsets = all_offsets[is_assigned]
    assert len(anchors)
    decoded_centres = anchors[:, :2] + 0.1 * offsets[:, :2] * anchors[:, 2:]
    decoded_sizes = anchors[:, 2:] * np.exp(0.2 * offsets[:, 2:])
    assert np.allclose(decoded_centres, (left + width / 2, top + height / 2), atol=0.01)
    assert np.allclose(decoded_sizes, (width, height), atol=0.01)


def test_sample_backgrounds_keeps_distinct_frames_before_motion_up_to_limit(street_image):
    background = cv2.resize(street_image, (256, 160))
    dark_background = background // 4
    bright_sequence = create_motion_sequence(background)
    dark_sequence = create_motion_sequence(dark_background)

    sampled_backgrounds = sample_backgrounds(bright_sequence * 2 + dark_sequence).backgrounds
    assert len(sampled_backgrounds) == 2
    assert (sampled_backgrounds[0].image == background).all()
    assert (sampled_backgrounds[1].image == dark_background).all()

    # A small region that changes in every frame, such as a flag in the wind, must not add backgrounds.
    rng = np.random.default_rng(0)
    flicker_mask = np.zeros_like(background)
    flicker_mask[:12, :12] = 1
    flickering_frames = (
        cv2.add(frame, flicker_mask * int(rng.integers(120))) for frame in bright_sequence * 3 + dark_sequence
    )
    assert len(sample_backgrounds(flickering_frames).backgrounds) == 2

    shifted_backgrounds = (np.roll(background, 4 * shift, 1) for shift in range(60))
    samples = sample_backgrounds(
        frame
        for shifted_background in shifted_backgrounds
        for frame in create_motion_sequence(shifted_background)[3:17]
    )
    assert len(samples.backgrounds) == MAX_BACKGROUND_COUNT
    assert MAX_PERIODIC_FRAME_COUNT / 2 <= len(samples.periodic_frames) < MAX_PERIODIC_FRAME_COUNT


def test_negative_examples_ignore_stationary_subjects(street_image):
    """In a background example, stationary people become ignored regions, but a post that the detector mistakes for one
    does not.

    One subject eventually leaves. The other never moves, so only the teacher can distinguish it from a post.
    """
    departing_subject_box = [30, 20, 18, 44]
    permanent_subject_box = [200, 100, 18, 44]
    post_box = [120, 30, 18, 44]

    class ConstantDetector:
        """Reports both subjects and the post as people, in every image."""

        def find(self, _):
            """Returns the three fixed boxes as people with confidence 1, for any image."""
            boxes = np.array([departing_subject_box, permanent_subject_box, post_box], float)
            return Detections(boxes, np.ones(3), np.array(["person"] * 3))

    def find_teacher_boxes(_):
        """Returns only the box of the subject that never moves, for any image."""
        return np.array([permanent_subject_box], float)

    frame_after_departure = draw_subjects(cv2.resize(street_image, (256, 160)), permanent_subject_box[:2])
    frame_before_departure = draw_subjects(frame_after_departure, departing_subject_box[:2])
    samples = sample_backgrounds([frame_before_departure] * 90 + [frame_after_departure] * 15)
    first_example, *_ = build_negative_examples(samples, ConstantDetector(), (160, 256), find_teacher_boxes)
    assert first_example.ground_truth.boxes.tolist() == [departing_subject_box, permanent_subject_box]
    assert first_example.ground_truth.subject_count == 0


def test_fit_network_resumes_exactly_and_keeps_best_weights(tmp_path, monkeypatch):
    def train_weights(checkpoint_name, interrupt_step=None, validation=None):
        """Trains a small network, and returns its first layer's weights. Simulates Ctrl-C at `interrupt_step`."""
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Dropout(), torch.nn.BatchNorm2d(4))

        def compute_loss(step, rng):
            """Returns the network's mean squared output on a random batch. Raises `KeyboardInterrupt` at
            `interrupt_step`.
            """
            if step == interrupt_step:
                raise KeyboardInterrupt
            batch = torch.tensor(rng.random((2, 3, 8, 8)), dtype=torch.float32)
            return network(batch).float().square().mean()

        loop = TrainingLoop(12, 0.01, compute_loss, validation=validation)
        fit_network(network, loop, Checkpoint(tmp_path / checkpoint_name, 0), lambda *_: None)
        return network[0].weight

    monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_S", -99)
    with pytest.raises(KeyboardInterrupt):
        train_weights("interrupted", interrupt_step=7)
    # A run that restarted instead of resuming would be interrupted at step 0.
    resumed_weights = train_weights("interrupted", interrupt_step=0)
    assert torch.equal(resumed_weights, train_weights("uninterrupted"))

    # Both runs have their best score at the second validation, but stop at different steps.
    long_run_scores = iter([0.5, 0.9, 0.7, 0.6])
    short_run_scores = iter([0.5, 0.9, 0.1])
    long_run_weights = train_weights("long", validation=Validation(long_run_scores.__next__, 2, 2))
    short_run_weights = train_weights("short", validation=Validation(short_run_scores.__next__, 2, 1))
    assert torch.equal(long_run_weights, short_run_weights)


def test_detector_commands_train_from_teacher_then_adapt_and_run(street_image, tmp_path):
    """`detector train` needs labels or a teacher detector, and reaches an AP50 above 60. `adapt` saves its model only
    if recall is preserved, and `run` starts at the requested frame.
    """
    rng = np.random.default_rng(0)
    background = cv2.resize(street_image, (192, 96))
    frames = [
        draw_subjects(background, (int(rng.integers(70)), int(rng.integers(50))), (int(rng.integers(95, 170)), 30))
        for _ in range(50)
    ]
    video_path = write_video(tmp_path / "site.mp4", frames)
    model_path = tmp_path / "site.onnx"
    (tmp_path / "teacher.py").write_text(TEACHER_SOURCE_CODE)
    teacher_arguments = ("--teacher", f"{tmp_path}/teacher.py:find")
    train_arguments = ("detector", "train", video_path, "-o", model_path)
    assert "has no labels" in run_camtuner(*train_arguments).stderr
    train_result = run_camtuner(*train_arguments, *teacher_arguments, "--size", 192, "--steps", 40, "--json")
    training_report = json.loads(train_result.stdout)
    assert training_report["model_labelled"] is True, training_report
    assert training_report["subjects"] == 20, training_report
    assert training_report["ap50"] > 60, training_report

    new_background = background[::-1]
    new_frames = [new_background] * 8 + [draw_subjects(new_background, (12 * step, 40)) for step in range(12)]
    new_video_path = write_video(tmp_path / "other.mp4", new_frames)
    adapted_model_path = tmp_path / "new.onnx"
    adapt_arguments = ("detector", "adapt", model_path, new_video_path, "-o", adapted_model_path)
    adapt_result = run_camtuner(*adapt_arguments, *teacher_arguments, "--steps", 4, "--json")
    adaptation_report = json.loads(adapt_result.stdout)
    assert adaptation_report["backgrounds"] == 1
    assert adaptation_report["before"]["ap50"] == training_report["ap50"]
    is_recall_preserved = adaptation_report["after"]["recall"] >= training_report["recall"] - 2
    assert adaptation_report["kept"] == is_recall_preserved
    assert adapted_model_path.exists() == is_recall_preserved

    run_result = run_camtuner(
        "detector", "run", model_path, video_path, "--first", 49, "--draw", tmp_path / "drawn.mp4"
    )
    frame_numbers = {row.split(",")[0] for row in run_result.stdout.split()}
    assert frame_numbers == {"49"}
