"""Tests of the analytics that are not model files: hub detectors, MTCNN, the face matcher and Python functions."""

import itertools
from pathlib import Path

import cv2
import matplotlib as mpl
import numpy as np
import pytest

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage, read_image
from camtuner.tools.demo import load_street_footage
from estimators.analytics.spec import AnalyticSpec
from estimators.training.labelling.tasks import detect_at_size
from tests import blobs

TRAIN_EXTRA_SKIP_REASON = "needs the `train` extra"
CYCLIST_FRAME_INDEX = 120


def get_first_box_centre(detections):
    """Returns the centre (x, y) of the first box of `detections`, in pixels."""
    left, top, width, height = detections.boxes[0]
    return left + width / 2, top + height / 2


@pytest.fixture
def portrait_image():
    """matplotlib's sample portrait of Grace Hopper, as a BGR image."""
    return read_image(Path(mpl.get_data_path(), "sample_data/grace_hopper.jpg"))


@pytest.mark.parametrize("size_px", [None, 448])
def test_hub_detector_finds_cyclist_at_default_and_requested_size(size_px):
    pytest.importorskip("transformers", reason=TRAIN_EXTRA_SKIP_REASON)
    frames = Footage(load_street_footage().path).iter_frames()
    frame = next(itertools.islice(frames, CYCLIST_FRAME_INDEX, None))
    sizes_px = (size_px,) if size_px else ()
    detector = AnalyticSpec("facebook/detr-resnet-50", sizes_px).load()
    detections = detect_at_size(detector, frame, size_px, ["person"])
    assert detections.confidences[0] > 0.9
    assert get_first_box_centre(detections) == pytest.approx((410, 135), abs=35)


def test_mtcnn_detects_face_in_portrait_but_not_in_blank_or_tiny_image(portrait_image):
    pytest.importorskip("facenet_pytorch", reason=TRAIN_EXTRA_SKIP_REASON)
    detector = AnalyticSpec("MTCNN").load()
    detections = detect_at_size(detector, portrait_image, 320, ["face"])
    assert get_first_box_centre(detections) == pytest.approx((265, 215), abs=25)
    assert not len(detector.find(portrait_image * 0).boxes)
    assert not len(detector.find(portrait_image[:10]).boxes)


def test_matcher_returns_nearest_identity_with_lower_confidence_when_blurred(portrait_image, street_image, tmp_path):
    pytest.importorskip("transformers", reason=TRAIN_EXTRA_SKIP_REASON)
    gallery = {"street": tmp_path / "street.png", "portrait": tmp_path / "portrait.png"}
    cv2.imwrite(str(gallery["street"]), street_image)
    cv2.imwrite(str(gallery["portrait"]), portrait_image)
    matcher = AnalyticSpec("facebook/dinov2-small", gallery=gallery).load()
    sharp_match = matcher.find(portrait_image[20:, ::-1])
    blurred_match = matcher.find(cv2.blur(portrait_image, (25, 25)))
    assert sharp_match.names.tolist() == ["portrait"]
    assert blurred_match.names.tolist() == ["portrait"]
    assert sharp_match.confidences[0] > blurred_match.confidences[0]
    assert sharp_match.confidences[0] > 0.8


def test_detect_at_size_scales_function_boxes_to_original_image():
    """A detector function receives a downscaled image, so `detect_at_size` must scale its boxes back to the pixels of
    the original.
    """
    image, expected_boxes = blobs.draw_blob_image(1)
    detections = detect_at_size(AnalyticSpec(blobs.DETECTOR).load(), image, 128, ["box"])
    assert np.array(sorted(detections.boxes.tolist())) == pytest.approx(np.array(expected_boxes), abs=2)


@pytest.mark.parametrize(
    ("source_code", "expected_message"),
    [
        ("import absent", "Cannot load .*No module named 'absent'"),
        ("find = 3", "has no function 'find'"),
        ("def find(image): return 1 / 0", "failed .*division by zero"),
        ("def find(image): return None", "something other than boxes"),
        ("def find(image): return [(0, 0, 5, 5, 0.9)]", "something other than boxes"),
        ("def find(image): return [(0, 0, 5, 5, 90, 'box')]", "the box 0, 0, 5, 5, 90"),
        ("def find(image): return [(9, 9, 5, 5, 0.9, 'box')]", "left, top, right, bottom"),
    ],
)
def test_function_detector_reports_invalid_function(tmp_path, street_image, source_code, expected_message):
    """A custom Python detector raises a descriptive `InvalidInputError` if it cannot be imported, is not a function,
    raises, or returns invalid boxes.
    """
    (tmp_path / "custom.py").write_text(source_code)
    with pytest.raises(InvalidInputError, match=expected_message):
        AnalyticSpec(f"{tmp_path}/custom.py:find").load().find(street_image)
