"""Tests of classifying only some of a video's frames."""

import numpy as np
import pytest

from estimators.companions.scan.subsampling import MAX_STRIDE_FRAMES, SubsamplingClassifier, compute_stride_frames


def classify_video(positive_probabilities, stride_frames, chunk_length):
    """Returns the reported probability of the second class for each frame, and the number of frames classified."""
    classified_frames = []

    def predict_probabilities(batch):
        classified_frames.extend(batch)
        return np.column_stack([1 - batch, batch])

    classifier = SubsamplingClassifier(predict_probabilities, stride_frames)
    chunks = np.split(positive_probabilities, range(chunk_length, len(positive_probabilities), chunk_length))
    probabilities = np.vstack([classifier.classify_chunk(list(chunk)) for chunk in chunks])
    return probabilities[:, 1], len(classified_frames)


@pytest.mark.parametrize("first_index", range(23))
def test_class_boundaries_are_exact(first_index):
    expected = np.full(103, 0.2)
    expected[first_index : first_index + 47] = 0.9
    reported, classified_count = classify_video(expected, stride_frames=5, chunk_length=20)
    assert reported == pytest.approx(expected)
    assert classified_count <= 28


@pytest.mark.parametrize("frame_count", [1, 2, 20, 21, 44])
def test_probabilities_are_interpolated_for_every_frame(frame_count):
    expected = np.linspace(0, 0.4, frame_count)
    reported, _ = classify_video(expected, stride_frames=5, chunk_length=20)
    assert reported == pytest.approx(expected)


def test_stride_of_one_classifies_each_frame_once():
    expected = np.random.default_rng(0).random(30)
    reported, classified_count = classify_video(expected, stride_frames=1, chunk_length=4)
    assert (reported == expected).all()
    assert classified_count == 30


@pytest.mark.parametrize(("frames_per_s", "expected"), [(0.001, 1), (15, 6), (25, 10), (90_000, MAX_STRIDE_FRAMES)])
def test_stride_follows_frame_rate_within_limits(frames_per_s, expected):
    assert compute_stride_frames(frames_per_s) == expected
